// Resize and Upsample.
#include "ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/nn/interpolation.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNearest,
  kCropAndResize,
};
enum class AspectPolicy : uint8_t { kStretch, kNotLarger, kNotSmaller };

struct AxisScale {
  int64_t input = 0;
  int64_t output = 0;
  // The scale as a fraction: two whole numbers if it comes from `sizes`, else a float32 over 1.
  double numerator = 1;
  double denominator = 1;
  bool from_sizes = false;
  bool cropped = false;
  double roi_start = 0;
  double roi_end = 1;

  double scale() const { return numerator / denominator; }
  bool unchanged() const { return input == output && numerator == denominator && !cropped; }
};

// Sets the formula for the coordinates, whose constants are rounded to Real as it would round them.
template <typename Real>
void SetCoordinates(Coordinates coordinates, const AxisScale& axis, ResizeSampler& sampler) {
  const Real half = 0.5;
  const auto last_input = static_cast<Real>(axis.input - 1);
  const auto last_output = static_cast<Real>(axis.output - 1);
  const auto start = static_cast<Real>(axis.roi_start);
  const auto end = static_cast<Real>(axis.roi_end);
  const auto set = [&](double origin, double shift, double factor, double divisor) {
    sampler.origin = origin;
    sampler.shift = shift;
    sampler.factor = factor;
    sampler.divisor = divisor;
  };
  const auto unscale = [&](double origin, double shift) { set(origin, shift, axis.denominator, axis.numerator); };
  const auto fix = [&](double origin) { set(origin, 0, 0, 1); };
  sampler.in_float32 = std::is_same_v<Real, float>;
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      return unscale(-half, half);
    case Coordinates::kHalfPixelSymmetric:
      return unscale(half * last_input, -half * last_output);
    case Coordinates::kPytorchHalfPixel:
      return axis.output > 1 ? unscale(-half, half) : fix(0);
    case Coordinates::kAlignCorners:
      return axis.output > 1 ? set(0, 0, last_input, last_output) : fix(0);
    case Coordinates::kAsymmetric:
      return unscale(0, 0);
    case Coordinates::kTfHalfPixelForNearest:
      return unscale(0, half);
    case Coordinates::kCropAndResize:
      sampler.stretch = last_input;
      return axis.output > 1 ? set(start * last_input, 0, end - start, last_output)
                             : fix(half * (start + end) * last_input);
  }
}

ResizeAxis TableOf(const ResizeSampler& sampler) {
  const int64_t entries = CheckedMultiply(sampler.outputs, sampler.taps);
  RequireRoom(entries, sizeof(int64_t) + sizeof(double));
  ResizeAxis table{.taps = sampler.taps};
  table.sources.reserve(entries);
  table.weights.reserve(entries);
  for (int64_t output = 0; output < sampler.outputs; ++output) {
    if (sampler.IsOutside(sampler.Coordinate(output))) table.outside.push_back(output);
    sampler.ForEachTap(output, [&](int64_t source, double weight) {
      table.sources.push_back(source);
      table.weights.push_back(weight);
    });
  }
  return table;
}

int64_t CheckedLength(double length) {
  const bool fits = length >= 0 && length < 0x1p62;
  if (!fits) Invalid("an axis would be {} elements long", length);
  return static_cast<int64_t>(length);
}

// Copies elements, where every axis has one tap.
void Select(const std::vector<ResizeAxis>& axes, const Tensor& data, Tensor& output) {
  if (axes.empty()) return CopyElements(data, 0, output, 0);
  const Strides strides = DenseStrides(data.shape());
  const Shape rows(output.shape().begin(), output.shape().end() - 1);
  std::vector<int64_t> index(rows.size());
  int64_t position = 0;
  do {
    int64_t row = 0;
    for (size_t axis = 0; axis < rows.size(); ++axis) row += axes[axis].sources[index[axis]] * strides[axis];
    for (const int64_t source : axes.back().sources) CopyElements(data, row + source, output, position++);
  } while (NextIndex(index, rows));
}

// Resizes the middle axis of [outer, length, inner].
std::vector<double> InterpolateAxis(const ResizeAxis& axis, const std::vector<double>& values, int64_t length,
                                    int64_t inner) {
  const int64_t outer = std::ssize(values) / (length * inner);
  const int64_t outputs = std::ssize(axis.sources) / axis.taps;
  std::vector<double> results = ScratchVector<double>(outer * outputs * inner);
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t output = 0; output < outputs; ++output) {
      CountWork(axis.taps * inner);
      double* to = &results[(block * outputs + output) * inner];
      for (int64_t tap = output * axis.taps; tap < (output + 1) * axis.taps; ++tap) {
        const double weight = axis.weights[tap];
        if (weight == 0) continue;
        const double* from = &values[(block * length + axis.sources[tap]) * inner];
        for (int64_t i = 0; i < inner; ++i) to[i] += weight * from[i];
      }
    }
  }
  return results;
}

void Interpolate(const std::vector<ResizeAxis>& axes, const Tensor& data, Tensor& output) {
  const Tensor real = RealParts(data);
  std::vector<double> values = Widen<double>(real);
  Shape shape = real.shape();
  // Shrinking axes go first, so that nothing in between is larger than both the input and the output.
  for (const bool shrinking : {true, false}) {
    for (int axis = 0; axis < data.rank(); ++axis) {
      if ((output.shape()[axis] < data.shape()[axis]) != shrinking) continue;
      values = InterpolateAxis(axes[axis], values, shape[axis], ElementCount(shape, axis + 1, real.rank()));
      shape[axis] = output.shape()[axis];
    }
  }
  NarrowRounded(std::move(values), output);
}

void Extrapolate(const std::vector<ResizeAxis>& axes, double value, Tensor& output) {
  Tensor fill(output.dtype(), {});
  if (output.dtype() != DType::kString) {
    std::vector<double> parts(PartCount(output.dtype()));
    parts[0] = value;
    NarrowRounded(std::move(parts), fill);
  }
  const Strides strides = DenseStrides(output.shape());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Shape slab = output.shape();
    slab[axis] = 1;
    for (const int64_t at : axes[axis].outside) {
      CopyStrided(slab, fill, {0, Strides(slab.size())}, output, {at * strides[axis], strides});
    }
  }
}

// Inputs: data, roi, scales, sizes; or data and scales for Upsample and before opset 11.
class ResizeOp final : public ResamplingOp {
 public:
  explicit ResizeOp(NodeDef& node)
      : upsample_(node.op_type == "Upsample"),
        scales_input_(upsample_ || node.opset < 11 ? 1 : 2),
        mode_(node.GetString("mode", "") == "bilinear"
                  ? Interpolation::kLinear
                  : node.GetChoice("mode", {"nearest", "linear", "cubic"}, Interpolation::kNearest)),
        coordinates_(node.GetChoice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
                                    scales_input_ == 1 ? Coordinates::kAsymmetric : Coordinates::kHalfPixel)),
        policy_(node.GetChoice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"},
                               AspectPolicy::kStretch)),
        antialias_(node.GetBool("antialias", false)),
        exclude_outside_(node.GetBool("exclude_outside", false)),
        cubic_a_(node.GetFloat("cubic_coeff_a", -0.75F)),
        extrapolation_value_(node.GetFloat("extrapolation_value", 0.0F)),
        axes_(node.GetInts("axes")) {
    if (scales_input_ > 1 || node.Has("nearest_mode")) {
      rounding_ = node.GetChoice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
                                 NearestRounding::kPreferFloor);
    }
    if (scales_input_ == 1 && node.input_count() > 2) {
      Invalid("it has {} inputs, but at opset {} takes only data and scales", node.input_count(), node.opset);
    }
    if (!upsample_ || node.HasInput(1)) return;
    const std::vector<float> scales =
        node.Has("height_scale") ? std::vector<float>{1, 1, node.GetFloat("height_scale"), node.GetFloat("width_scale")}
                                 : node.GetFloats("scales");
    node.SupplyInput(1, Tensor::From<float>({std::ssize(scales)}, scales));
  }

  bool ReadsValue(int input) const override {
    return input >= scales_input_ || (input == 1 && coordinates_ == Coordinates::kCropAndResize);
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    if (mode_ != Interpolation::kNearest && inputs[0].dtype() == DType::kString) {
      Invalid("strings cannot be interpolated; only the mode \"nearest\" takes them");
    }
    Shape shape;
    for (const AxisScale& axis : Scales(inputs)) {
      if (axis.input == 0 && axis.output > 0) {
        Invalid("an empty axis of {} cannot be resized to {}", ToString(inputs[0].shape()), axis.output);
      }
      shape.push_back(axis.output);
    }
    return {{inputs[0].dtype(), shape}};
  }

  std::vector<ResizeSampler> Samplers(const Inputs& inputs) const override {
    std::vector<ResizeSampler> samplers;
    for (const AxisScale& axis : Scales(inputs)) samplers.push_back(SamplerOf(axis));
    return samplers;
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const std::vector<ResizeAxis> axes = Axes(inputs);
    if (std::ranges::all_of(axes, [](const ResizeAxis& axis) { return axis.taps == 1; })) {
      Select(axes, inputs[0], outputs[0]);
    } else {
      Interpolate(axes, inputs[0], outputs[0]);
    }
    if (coordinates_ == Coordinates::kCropAndResize) Extrapolate(axes, extrapolation_value_, outputs[0]);
  }

 private:
  // One for each axis of the data.
  std::vector<AxisScale> Scales(const Inputs& inputs) const {
    const Tensor& data = inputs[0];
    std::vector<AxisScale> all;
    for (const int64_t size : data.shape()) all.push_back({size, size});
    std::vector<AxisScale*> listed;
    for (const int axis : axes_.empty() ? RowMajorOrder(data.rank()) : NormalizeAxes(axes_, data.rank())) {
      listed.push_back(&all[axis]);
    }
    if (listed.empty()) return all;

    if (coordinates_ == Coordinates::kCropAndResize && inputs.has(1) && inputs[1].size() > 0) {
      const std::vector<double> roi = Widen<double>(inputs.Typed(1, "roi", kFloatTypes));
      if (roi.size() != 2 * listed.size()) Invalid("roi has {} values for {} axes", roi.size(), listed.size());
      for (size_t i = 0; i < listed.size(); ++i) {
        listed[i]->roi_start = roi[i];
        listed[i]->roi_end = roi[listed.size() + i];
        listed[i]->cropped = listed[i]->roi_start != 0 || listed[i]->roi_end != 1;
      }
    }

    // Version 11 marks the unused one by an empty tensor.
    const bool has_scales = inputs.has(scales_input_) && inputs[scales_input_].size() > 0;
    const bool has_sizes = inputs.has(3) && inputs[3].size() > 0;
    if (has_scales == has_sizes) Invalid("it needs either scales or sizes, but has {}", has_sizes ? "both" : "neither");
    if (has_scales) {
      ApplyScales(Widen<float>(inputs.Typed(scales_input_, "scales", kFloatTypes)), listed);
    } else {
      ApplySizes(inputs.Ints(3, "sizes"), listed);
    }
    return all;
  }

  void ApplyScales(const std::vector<float>& scales, const std::vector<AxisScale*>& axes) const {
    if (scales.size() != axes.size()) Invalid("scales has {} values for {} axes", scales.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const float scale = scales[i];
      if (!std::isfinite(scale) || scale <= 0) Invalid("the scale {} is not a positive number", scale);
      if (upsample_ && scale < 1) Invalid("the scale {} is below 1; use Resize to shrink", scale);
      AxisScale& axis = *axes[i];
      axis.numerator = scale;
      if (axis.unchanged()) continue;  // float32 cannot hold every length.
      const auto share = static_cast<float>(std::abs(axis.roi_end - axis.roi_start));
      axis.output = CheckedLength(static_cast<float>(axis.input) * share * scale);
    }
  }

  void ApplySizes(const Ints& sizes, const std::vector<AxisScale*>& axes) const {
    if (sizes.size() != axes.size()) Invalid("sizes is {}, but there are {} axes", ToString(sizes), axes.size());
    const AxisScale* ruling = nullptr;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (sizes[i] < 0) Invalid("sizes {} holds a negative value", ToString(sizes));
      AxisScale& axis = *axes[i];
      axis.from_sizes = true;
      axis.output = sizes[i];
      if (axis.input == 0) continue;
      axis.numerator = static_cast<double>(axis.output);
      axis.denominator = static_cast<double>(axis.input);
      if (ruling == nullptr || (axis.scale() < ruling->scale()) == (policy_ == AspectPolicy::kNotLarger))
        ruling = &axis;
    }
    if (policy_ == AspectPolicy::kStretch || ruling == nullptr) return;
    for (AxisScale* axis : axes) {
      axis->numerator = ruling->numerator;
      axis->denominator = ruling->denominator;
      axis->output = CheckedLength(std::round(static_cast<double>(axis->input) * axis->numerator / axis->denominator));
    }
  }

  ResizeSampler SamplerOf(const AxisScale& axis) const {
    ResizeSampler sampler{.inputs = axis.input, .outputs = axis.output, .copies = axis.unchanged() || axis.output == 0};
    if (sampler.copies) return sampler;
    (axis.from_sizes ? SetCoordinates<double> : SetCoordinates<float>)(coordinates_, axis, sampler);
    sampler.cropped = axis.cropped;
    sampler.mode = mode_;
    sampler.rounding = rounding_.value_or(axis.scale() < 1 ? NearestRounding::kCeil : NearestRounding::kFloor);
    if (mode_ == Interpolation::kNearest) return sampler;
    sampler.squeeze = antialias_ ? std::min(axis.scale(), 1.0) : 1;
    sampler.taps = 2 * CheckedLength(std::ceil((mode_ == Interpolation::kCubic ? 2 : 1) / sampler.squeeze));
    sampler.cubic_a = cubic_a_;
    sampler.excludes_outside = exclude_outside_;
    sampler.normalizes = antialias_ || exclude_outside_;
    return sampler;
  }

  bool upsample_;
  int scales_input_;
  Interpolation mode_;
  Coordinates coordinates_;
  std::optional<NearestRounding> rounding_;  // Before opset 11, it is floor when growing and ceil when shrinking.
  AspectPolicy policy_;
  bool antialias_;
  bool exclude_outside_;
  float cubic_a_;
  float extrapolation_value_;
  Ints axes_;
};

}  // namespace

std::vector<ResizeAxis> ResamplingOp::Axes(const Inputs& inputs) const {
  std::vector<ResizeAxis> axes;
  for (const ResizeSampler& sampler : Samplers(inputs)) axes.push_back(TableOf(sampler));
  return axes;
}

void RegisterResize(Registry& registry) {
  constexpr TypeSet kTypes = kNumericTypes | kBoolType | kStringType | kComplexTypes;
  registry.Add({"Resize", 10, {1, 4}, {1, 1}, kTypes, Parse<ResizeOp>});
  registry.Add({"Upsample", 1, {1, 2}, {1, 1}, kTypes, Parse<ResizeOp>});
}

}  // namespace ortlite
