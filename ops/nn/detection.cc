// Operators on boxes: MaxRoiPool, RoiAlign and NonMaxSuppression.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/system/counted_order.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/nn/roi_align.h"
#include "ops/nn/window.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// The number of regions, each a row of `columns` numbers.
int64_t CountRegions(const Inputs& inputs, int64_t columns) {
  inputs.Ranked(0, "the input", 4);
  const Shape& shape = inputs.Ranked(1, "rois", 2).shape();
  inputs.RequireSameType(0, 2);
  if (shape[1] != columns) Invalid("rois has shape {}, but needs {} columns", ToString(shape), columns);
  return shape[0];
}

void RequireFinite(double corner) {
  if (!std::isfinite(corner)) Invalid("rois holds {}", corner);
}

float ParseSpatialScale(const NodeDef& node) {
  const float scale = node.GetFloat("spatial_scale", 1.0F);
  if (!std::isfinite(scale)) Invalid("spatial_scale is {}", scale);
  return scale;
}

// Inputs: data [N, C, H, W], regions as rows of image, x1, y1, x2, y2.
class MaxRoiPoolOp final : public TensorOp {
 public:
  explicit MaxRoiPoolOp(NodeDef& node) : bins_(IntsAtLeast(node, "pooled_shape", 1)), scale_(ParseSpatialScale(node)) {
    if (bins_.size() != 2) Invalid("pooled_shape is {}, but must be a height and a width", ToString(bins_));
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t regions = CountRegions(inputs, 5);
    return {{inputs[0].dtype(), {regions, inputs[0].shape()[1], bins_[0], bins_[1]}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Shape& shape = inputs[0].shape();
    const std::vector<double> data = Widen<double>(inputs[0]);
    const std::vector<double> rois = Widen<double>(inputs[1]);
    std::ranges::for_each(rois, RequireFinite);
    std::vector<double> results;
    RequireRoom(outputs[0].size(), sizeof(double));
    results.reserve(outputs[0].size());
    for (size_t region = 0; region < rois.size(); region += 5) {
      const double* roi = &rois[region];
      if (roi[0] < 0 || roi[0] >= static_cast<double>(shape[0])) {
        Invalid("a region names image {} of a batch of {}", roi[0], shape[0]);
      }
      const std::vector<Bin> rows = Bins(roi[2], roi[4], bins_[0], shape[2]);
      const std::vector<Bin> columns = Bins(roi[1], roi[3], bins_[1], shape[3]);
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const double* plane = data.data() + (static_cast<int64_t>(roi[0]) * shape[1] + channel) * shape[2] * shape[3];
        for (const Bin& row : rows) {
          for (const Bin& column : columns) results.push_back(Maximum(plane, shape[3], row, column));
        }
      }
    }
    Narrow(results, outputs[0]);
  }

 private:
  struct Bin {
    int64_t begin = 0;
    int64_t end = 0;
  };

  static double Maximum(const double* plane, int64_t width, const Bin& rows, const Bin& columns) {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return 0;
    double best = -std::numeric_limits<double>::infinity();
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      CountWork(columns.end - columns.begin);
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const double value = plane[y * width + x];
        if (value > best || std::isnan(value)) best = value;
      }
    }
    return best;
  }

  // Cuts the pixels from `low` to `high`, both included, in float32 as the frameworks that train with it do.
  std::vector<Bin> Bins(double low, double high, int64_t count, int64_t size) const {
    const float start = std::round(static_cast<float>(low) * scale_);
    const float length = std::fmax(std::round(static_cast<float>(high) * scale_) - start + 1, 1.0F);
    const float step = length / static_cast<float>(count);
    const auto pixel = [&](double offset) {
      return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0.0), static_cast<double>(size)));
    };
    std::vector<Bin> bins = ScratchVector<Bin>(count);
    for (int64_t i = 0; i < count; ++i) {
      bins[i] = {pixel(std::floor(static_cast<float>(i) * step)), pixel(std::ceil(static_cast<float>(i + 1) * step))};
    }
    return bins;
  }

  Ints bins_;
  float scale_;
};

// Of the `count` samples, those that are zero are not listed.
struct SampledBin {
  int64_t count = 0;
  std::vector<RegionAxis::Sample> samples;
};

std::vector<SampledBin> SampledBins(const RegionAxis& axis, int64_t count) {
  RequireRoom(count, int64_t{sizeof(SampledBin)} + axis.samples * int64_t{sizeof(RegionAxis::Sample)});
  std::vector<SampledBin> bins(count, {axis.samples});
  for (int64_t bin = 0; bin < count; ++bin) {
    CountWork(10 * axis.samples);
    for (int64_t index = 0; index < axis.samples; ++index) {
      if (const auto sample = axis.At(bin, index)) bins[bin].samples.push_back(*sample);
    }
  }
  return bins;
}

// The mode "max" takes the largest weighted corner, not the largest interpolated value: the official data has it so.
double PoolSamples(bool average, const double* plane, int64_t width, const SampledBin& rows,
                   const SampledBin& columns) {
  const int64_t count = rows.count * columns.count;
  if (count == 0) return 0;
  const bool has_zeros = std::ssize(rows.samples) * std::ssize(columns.samples) < count;
  double best = has_zeros ? 0 : -std::numeric_limits<double>::infinity();
  double sum = 0;
  const auto add = [&](double weight, int64_t y, int64_t x) {
    const double corner = weight == 0 ? 0 : weight * plane[y * width + x];
    sum += corner;
    best = std::max(best, corner);
  };
  for (const RegionAxis::Sample& y : rows.samples) {
    CountWork(20 * std::ssize(columns.samples));
    for (const RegionAxis::Sample& x : columns.samples) {
      add((1 - y.fraction) * (1 - x.fraction), y.low, x.low);
      add((1 - y.fraction) * x.fraction, y.low, x.high);
      add(y.fraction * (1 - x.fraction), y.high, x.low);
      add(y.fraction * x.fraction, y.high, x.high);
    }
  }
  return average ? sum / static_cast<double>(count) : best;
}

// In float32, so that an overlap equal to the threshold stays equal.
struct Box {
  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // Intersection over union.
  float Overlap(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (Area() + other.Area() - shared) : 0;
  }

  std::array<float, 2> low = {};
  std::array<float, 2> high = {};
};

// Most pairs of boxes lie apart. With each side in an array of its own, the compiler tests a group of them at once.
class KeptBoxes {
 public:
  int64_t size() const { return std::ssize(boxes_); }

  void Add(const Box& box) {
    const size_t place = boxes_.size() % kGroup;
    if (place == 0) groups_.emplace_back();
    for (int axis = 0; axis < 2; ++axis) {
      groups_.back().low[axis][place] = box.low[axis];
      groups_.back().high[axis][place] = box.high[axis];
    }
    boxes_.push_back(box);
  }

  bool Suppress(const Box& box, float most_overlap) const {
    for (size_t first = 0; first < boxes_.size(); first += kGroup) {
      const Sides& sides = groups_[first / kGroup];
      uint32_t near = 0;
      for (size_t i = 0; i < kGroup; ++i) {
        const auto apart = [&](int axis) {
          return static_cast<uint32_t>(box.high[axis] <= sides.low[axis][i]) |
                 static_cast<uint32_t>(box.low[axis] >= sides.high[axis][i]);
        };
        near |= ((apart(0) | apart(1)) - 1) & kBits[i];
      }
      for (; near != 0; near &= near - 1) {
        const size_t index = first + std::countr_zero(near);
        if (index < boxes_.size() && box.Overlap(boxes_[index]) > most_overlap) return true;
      }
    }
    return false;
  }

 private:
  static constexpr size_t kGroup = 32;
  static constexpr std::array<uint32_t, kGroup> kBits = [] {
    std::array<uint32_t, kGroup> bits{};
    for (size_t i = 0; i < kGroup; ++i) bits[i] = uint32_t{1} << i;
    return bits;
  }();

  struct Sides {
    std::array<std::array<float, kGroup>, 2> low = {};
    std::array<std::array<float, kGroup>, 2> high = {};
  };

  std::vector<Box> boxes_;
  std::vector<Sides> groups_;
};

// Inputs: boxes [N, B, 4], scores [N, classes, B], and optionally the most boxes per class, the overlap above which a
// box is dropped, and the score above which it is considered. Gives rows of image, class and box.
class NonMaxSuppressionOp final : public DynamicOp {
 public:
  explicit NonMaxSuppressionOp(NodeDef& node) : centred_(node.GetBool("center_point_box", false)) {}

  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Inputs inputs = TensorInputs(values);
    const Shape& box_shape = inputs.Ranked(0, "boxes", 3).shape();
    const Shape& shape = inputs.Ranked(1, "scores", 3).shape();
    if (box_shape != Shape{shape[0], shape[2], 4}) {
      Invalid("boxes {} does not fit scores {}", ToString(box_shape), ToString(shape));
    }
    const std::vector<float> corners = Widen<float>(inputs.Typed(0, "boxes", kFloatTypes));
    const std::vector<float> scores = Widen<float>(inputs.Typed(1, "scores", kFloatTypes));
    const auto given = [&](int index) { return inputs.has(index) && inputs[index].size() > 0; };
    const int64_t most = given(2) ? inputs.Int(2, "max_output_boxes_per_class") : 0;
    const auto most_overlap = static_cast<float>(given(3) ? inputs.Real(3, "iou_threshold") : 0);
    if (std::isnan(most_overlap) || most_overlap < 0 || most_overlap > 1) {
      Invalid("iou_threshold is {}, but must lie in [0, 1]", most_overlap);
    }
    const bool filters = given(4);
    const double least_score = filters ? inputs.Real(4, "score_threshold") : 0;

    Ints selected;
    for (int64_t first = 0; first < std::ssize(scores); first += shape[2]) {
      const int64_t image = first / shape[2] / shape[1];
      const float* score = &scores[first];
      Ints candidates;
      for (int64_t i = 0; i < shape[2]; ++i) {
        if (filters ? score[i] > least_score : !std::isnan(score[i])) candidates.push_back(i);
      }
      CountedOrder order([&](int64_t a, int64_t b) { return score[a] != score[b] ? score[a] > score[b] : a < b; });
      std::sort(candidates.begin(), candidates.end(), std::ref(order));
      KeptBoxes kept;
      for (const int64_t candidate : candidates) {
        if (kept.size() >= most) break;
        CountWork(4 * kept.size());
        const Box box(&corners[(image * shape[2] + candidate) * 4], centred_);
        if (kept.Suppress(box, most_overlap)) continue;
        kept.Add(box);
        selected.insert(selected.end(), {image, first / shape[2] % shape[1], candidate});
      }
    }
    return {Tensor::From<int64_t>({std::ssize(selected) / 3, 3}, selected)};
  }

 private:
  bool centred_;
};

}  // namespace

RoiAlignOp::RoiAlignOp(NodeDef& node)
    : mode_(node.GetChoice("mode", {"avg", "max"}, Mode::kAverage)),
      origin_(node.GetChoice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"},
                             node.opset < 16 ? Origin::kOutputHalfPixel : Origin::kHalfPixel)),
      height_(node.GetInt("output_height", 1)),
      width_(node.GetInt("output_width", 1)),
      sampling_ratio_(node.GetInt("sampling_ratio", 0)),
      scale_(ParseSpatialScale(node)) {
  if (height_ < 1 || width_ < 1) Invalid("the output is {} by {}, but must not be empty", height_, width_);
}

RegionAxis RoiAlignOp::Cut(double low, double high, int64_t bins, int64_t size) const {
  constexpr double kMostSamples = 1 << 16;
  RequireFinite(low);
  RequireFinite(high);
  double length = (high - low) * scale_;
  if (origin_ == Origin::kOutputHalfPixel) length = std::max(length, 1.0);
  const double step = length / static_cast<double>(bins);
  // In float32, so that a scale such as 0.1 does not push a whole number of samples up to the next.
  const double samples =
      sampling_ratio_ > 0 ? static_cast<double>(sampling_ratio_) : std::fmax(std::ceil(static_cast<float>(step)), 0.0);
  if (samples > kMostSamples) Unsupported("the region from {} to {} needs {} samples across a bin", low, high, samples);
  return {low * scale_ - (origin_ == Origin::kHalfPixel ? 0.5 : 0), step, static_cast<int64_t>(samples), size};
}

int64_t RoiAlignOp::CheckedImage(int64_t image, int64_t images) {
  if (image < 0 || image >= images) Invalid("a region names image {} of a batch of {}", image, images);
  return image;
}

std::vector<TensorType> RoiAlignOp::Infer(const Inputs& inputs) const {
  const int64_t regions = CountRegions(inputs, 4);
  const Shape& images = inputs.Typed(2, "batch_indices", kIndexTypes).shape();
  if (images != Shape{regions}) Invalid("batch_indices has shape {} for {} regions", ToString(images), regions);
  return {{inputs[0].dtype(), {regions, inputs[0].shape()[1], height_, width_}}};
}

void RoiAlignOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const Shape& shape = inputs[0].shape();
  const std::vector<double> data = Widen<double>(inputs[0]);
  const std::vector<double> rois = Widen<double>(inputs[1]);
  const std::vector<int64_t> images = Widen<int64_t>(inputs[2]);
  std::vector<double> results = ScratchVector<double>(shape[1] * height_ * width_);
  for (int64_t region = 0; region < std::ssize(images); ++region) {
    const int64_t image = CheckedImage(images[region], shape[0]);
    const double* roi = &rois[region * 4];
    const std::vector<SampledBin> rows = SampledBins(Cut(roi[1], roi[3], height_, shape[2]), height_);
    const std::vector<SampledBin> columns = SampledBins(Cut(roi[0], roi[2], width_, shape[3]), width_);
    context.threads().ParallelFor(shape[1], height_ * width_ * 40, [&](int64_t begin, int64_t end, int /*worker*/) {
      double* result = &results[begin * height_ * width_];
      for (int64_t channel = begin; channel < end; ++channel) {
        const double* plane = data.data() + (image * shape[1] + channel) * shape[2] * shape[3];
        for (const SampledBin& row : rows) {
          for (const SampledBin& column : columns) *result++ = PoolSamples(averages(), plane, shape[3], row, column);
        }
      }
    });
    Narrow<double>(results, outputs[0], region * std::ssize(results));
  }
}

void RegisterDetection(Registry& registry) {
  registry.Add({"MaxRoiPool", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<MaxRoiPoolOp>});
  registry.Add({"RoiAlign", 10, {3, 3}, {1, 1}, kFloatTypes, Parse<RoiAlignOp>});
  registry.Add({"NonMaxSuppression", 10, {2, 5}, {1, 1}, kFloatTypes, Parse<NonMaxSuppressionOp>});
}

}  // namespace ortlite
