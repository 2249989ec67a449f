// DeformConv and Col2Im.
#include <algorithm>
#include <cmath>
#include <vector>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/nn/deform_conv.h"
#include "ops/nn/fold.h"
#include "ops/nn/interpolation.h"
#include "ops/nn/patches.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

// Turns the taps of the outer axes into those of one more, for linear interpolation at `x` among surrounding zeros.
void AddLinearAxis(double x, int64_t size, std::vector<Tap>& taps) {
  const int64_t before = std::ssize(taps);
  for (const double at : {std::floor(x), std::floor(x) + 1}) {
    const bool inside = at >= 0 && at < static_cast<double>(size);
    if (inside) AppendTaps(before, size, static_cast<int64_t>(at), LinearWeight(at - x), taps);
  }
  taps.erase(taps.begin(), taps.begin() + before);
}

class DeformConvOp final : public DeformingOp {
 public:
  explicit DeformConvOp(NodeDef& node) : DeformingOp(node) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(0, 5);
    const ConvGeometry geometry = Geometry(inputs);
    if (geometry.input_channels % offset_groups() != 0) {
      Invalid("offset_group={} does not divide {} channels", offset_groups(), geometry.input_channels);
    }
    const auto require = [&](int input, std::string_view what, int64_t channels) {
      const Shape wanted = OutputShape(geometry.batch, channels, geometry.window);
      if (inputs[input].shape() != wanted) {
        Invalid("the {} has shape {}, but must have {}", what, ToString(inputs[input].shape()), ToString(wanted));
      }
    };
    const int64_t samples = CheckedMultiply(offset_groups(), ElementCount(SpatialSizes(inputs[1])));
    require(2, "offset", CheckedMultiply(samples, std::ssize(geometry.window)));
    if (inputs.has(4)) require(4, "mask", samples);
    return {{inputs[0].dtype(), OutputShape(geometry.batch, geometry.output_channels, geometry.window)}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const ConvGeometry geometry = Geometry(inputs);
    const std::vector<double> data = Widen<double>(inputs[0]);
    const std::vector<double> offsets = Widen<double>(inputs[2]);
    const std::vector<double> mask = inputs.has(4) ? Widen<double>(inputs[4]) : std::vector<double>();
    const Shape kernel = Sizes(geometry.window, &WindowAxis::kernel);
    const Shape sizes = Sizes(geometry.window, &WindowAxis::output);
    const Strides pitches = DenseStrides(sizes);
    const int64_t rank = std::ssize(kernel);
    const int64_t kernel_size = ElementCount(kernel);
    const int64_t positions = ElementCount(sizes);
    const int64_t plane = ElementCount(SpatialSizes(inputs[0]));
    const int64_t channels = geometry.input_channels / offset_groups();

    const auto gather = [&](int64_t image, int64_t first, int64_t count, std::span<PatchRow> patch) {
      std::vector<Tap> taps;
      std::vector<int64_t> index(rank);
      for (int64_t row = 0; row < offset_groups() * kernel_size; ++row, NextIndex(index, kernel)) {
        const int64_t sample = image * offset_groups() * kernel_size + row;
        const int64_t first_channel = row / kernel_size * channels;
        const int64_t element = row % kernel_size;
        for (int64_t position = first; position < first + count; ++position) {
          const double factor = mask.empty() ? 1 : mask[sample * positions + position];
          taps.assign(factor == 0 ? 0 : 1, {0, factor});
          for (int64_t i = 0; i < rank; ++i) {
            const WindowAxis& axis = geometry.window[i];
            const int64_t at =
                position / pitches[i] % axis.output * axis.stride + index[i] * axis.dilation - axis.pad_begin;
            AddLinearAxis(static_cast<double>(at) + offsets[(sample * rank + i) * positions + position], axis.input,
                          taps);
          }
          for (int64_t channel = first_channel; channel < first_channel + channels; ++channel) {
            const double* source = data.data() + (image * geometry.input_channels + channel) * plane;
            CountWork(std::ssize(taps));
            double sum = 0;
            for (const Tap& tap : taps) sum += tap.weight * source[tap.cell];
            patch[channel * kernel_size + element][position - first] = sum;
          }
        }
      }
    };
    MultiplyPatches(geometry, inputs[1], inputs.has(3) ? &inputs[3] : nullptr, gather, outputs[0], context.threads());
  }
};

class Col2ImOp final : public FoldingOp {
 public:
  explicit Col2ImOp(NodeDef& node) : window_(node) {}

  bool ReadsValue(int input) const override { return input > 0; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape& columns = inputs.Ranked(0, "the input", 3).shape();
    const Window window = Geometry(inputs);
    const int64_t taps = ElementCount(Sizes(window, &WindowAxis::kernel));
    const int64_t blocks = ElementCount(Sizes(window, &WindowAxis::output));
    if (columns[1] % taps != 0 || columns[2] != blocks) {
      Invalid("the input has shape {}, but the image has {} blocks of {} elements", ToString(columns), blocks, taps);
    }
    Shape shape = {columns[0], columns[1] / taps};
    for (const WindowAxis& axis : window) shape.push_back(axis.input);
    return {{inputs[0].dtype(), shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    if ((kIntegerTypes | kBoolType).Has(inputs[0].dtype())) {
      Sum<uint64_t>(Geometry(inputs), inputs[0], outputs[0]);
    } else {
      Sum<double>(Geometry(inputs), inputs[0], outputs[0]);
    }
  }

  Window Geometry(const Inputs& inputs) const override {
    const Shape image = inputs.Ints(1, "image_shape");
    if (image.empty() || std::ranges::min(image) < 0) Invalid("image_shape {} is no list of sizes", ToString(image));
    return window_.Slide(image, inputs.Ints(2, "block_shape"));
  }

 private:
  template <typename Wide>
  static void Sum(const Window& window, const Tensor& columns, Tensor& output) {
    const std::vector<Wide> values = Widen<Wide>(RealParts(columns));
    const int64_t parts = PartCount(columns.dtype());
    const int64_t blocks = columns.shape()[2];
    const int64_t plane = ElementCount(SpatialSizes(output));
    const int64_t planes = output.size() / plane;
    const int64_t taps = ElementCount(Sizes(window, &WindowAxis::kernel));
    std::vector<Wide> sums = ScratchVector<Wide>(output.size() * parts);
    // A band of blocks at a time, so that the columns are read along their rows.
    const int64_t band = std::clamp<int64_t>(4096 / taps, 1, 256);
    std::vector<int64_t> cells = ScratchVector<int64_t>(band * taps);
    for (int64_t first = 0; first < blocks; first += band) {
      const int64_t count = std::min(band, blocks - first);
      for (int64_t block = 0; block < count; ++block) {
        WindowCells(window, first + block, std::span(cells).subspan(block * taps, taps));
      }
      for (int64_t line = 0; line < planes * taps * parts; ++line) {
        const int64_t row = line / parts;
        const Wide* from = &values[(row * blocks + first) * parts + line % parts];
        Wide* to = &sums[row / taps * plane * parts + line % parts];
        const int64_t* cell = &cells[row % taps];
        for (int64_t block = 0; block < count; ++block, cell += taps) {
          if (*cell >= 0) to[*cell * parts] += from[block * parts];
        }
      }
    }
    Tensor real = RealParts(output);
    Narrow(sums, real);
  }

  WindowAttributes window_;
};

}  // namespace

void RegisterConvRelatives(Registry& registry) {
  // The schema of Col2Im allows strings too, but it is defined by a sum.
  constexpr TypeSet kColumnTypes = kNumericTypes | kBoolType | kComplexTypes;
  registry.Add({"DeformConv", 19, {3, 5}, {1, 1}, kFloatTypes, Parse<DeformConvOp>});
  registry.Add({"Col2Im", 18, {3, 3}, {1, 1}, kColumnTypes, Parse<Col2ImOp>});
}

}  // namespace ortlite
