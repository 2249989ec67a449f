// Conv and ConvTranspose.
#include "ops/nn/conv.h"

#include <algorithm>
#include <utility>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/nn/patches.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

int64_t ParseGroups(const NodeDef& node) {
  const int64_t groups = node.GetInt("group", 1);
  if (groups < 1) Invalid("group is {}, but must be positive", groups);
  return groups;
}

// All of the geometry but the window.
ConvGeometry CountChannels(const Inputs& inputs, int64_t groups, bool transposed) {
  const Tensor& data = inputs[0];
  const Shape& weights = inputs[1].shape();
  inputs.RequireSameType(0, 3);
  if (weights.size() != SpatialSizes(data).size() + 2) {
    Invalid("the input {} and the weights {} differ in rank", ToString(data.shape()), ToString(weights));
  }
  ConvGeometry geometry = {data.shape()[0], groups, CheckedMultiply(weights[1], groups), weights[0]};
  if (transposed) std::swap(geometry.input_channels, geometry.output_channels);
  if (data.shape()[1] != geometry.input_channels) {
    Invalid("the input has {} channels, but weights {} with group={} expect {}", data.shape()[1], ToString(weights),
            groups, geometry.input_channels);
  }
  if (weights[0] % groups != 0) {
    Invalid("group={} does not divide the {} channels of weights {}", groups, weights[0], ToString(weights));
  }
  if (inputs.has(2) && inputs[2].shape() != Shape{geometry.output_channels}) {
    Invalid("the bias has shape {}, but there are {} output channels", ToString(inputs[2].shape()),
            geometry.output_channels);
  }
  return geometry;
}

TensorType ResultType(const Inputs& inputs, const ConvGeometry& geometry) {
  return {inputs[0].dtype(), OutputShape(geometry.batch, geometry.output_channels, geometry.window)};
}

// Adds what one group of one image contributes to `planes`, which are some of its output channels.
// `window` is that of the convolution which this one transposes, so its outputs are the positions of `data`.
void Scatter(const Window& window, std::span<const double> data, int64_t channels, const double* weights,
             int64_t weight_stride, std::span<double> planes) {
  const int64_t positions = ElementCount(Sizes(window, &WindowAxis::output));
  const int64_t plane = ElementCount(Sizes(window, &WindowAxis::input));
  const int64_t taps = ElementCount(Sizes(window, &WindowAxis::kernel));
  const int64_t filters = std::ssize(planes) / plane;
  std::vector<PatchRow> rows = ScratchVector<PatchRow>(channels);
  std::vector<int64_t> cells = ScratchVector<int64_t>(kPatchWidth * taps);
  for (int64_t first = 0; first < positions; first += kPatchWidth) {
    const int64_t count = std::min(kPatchWidth, positions - first);
    for (int64_t c = 0; c < channels; ++c) std::copy_n(&data[c * positions + first], count, rows[c].begin());
    for (int64_t i = 0; i < count; ++i) WindowCells(window, first + i, std::span(cells).subspan(i * taps, taps));
    for (int64_t filter = 0; filter < filters; ++filter) {
      CountWork(taps * channels * kPatchWidth);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const PatchRow sums = WeightedSum(rows, weights + filter * taps + tap, weight_stride);
        for (int64_t i = 0; i < count; ++i) {
          const int64_t cell = cells[i * taps + tap];
          if (cell >= 0) planes[filter * plane + cell] += sums[i];
        }
      }
    }
  }
}

}  // namespace

ConvOp::ConvOp(NodeDef& node) : window_(node), groups_(ParseGroups(node)) {}

ConvGeometry ConvOp::Geometry(const Inputs& inputs) const {
  ConvGeometry geometry = CountChannels(inputs, groups_, /*transposed=*/false);
  geometry.window = window_.Slide(SpatialSizes(inputs[0]), SpatialSizes(inputs[1]));
  return geometry;
}

std::vector<TensorType> ConvOp::Infer(const Inputs& inputs) const { return {ResultType(inputs, Geometry(inputs))}; }

void ConvOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const ConvGeometry geometry = Geometry(inputs);
  const std::vector<double> data = Widen<double>(inputs[0]);
  const int64_t plane = ElementCount(SpatialSizes(inputs[0]));
  const int64_t taps = ElementCount(SpatialSizes(inputs[1]));
  const auto gather = [&](int64_t image, int64_t first, int64_t count, std::span<PatchRow> patch) {
    std::vector<int64_t> cells = ScratchVector<int64_t>(count * taps);
    for (int64_t i = 0; i < count; ++i)
      WindowCells(geometry.window, first + i, std::span(cells).subspan(i * taps, taps));
    for (int64_t channel = 0; channel < geometry.input_channels; ++channel) {
      const double* source = data.data() + (image * geometry.input_channels + channel) * plane;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t cell = cells[i * taps + tap];
          patch[channel * taps + tap][i] = cell < 0 ? 0 : source[cell];
        }
      }
    }
  };
  MultiplyPatches(geometry, inputs[1], inputs.has(2) ? &inputs[2] : nullptr, gather, outputs[0], context.threads());
}

ConvTransposeOp::ConvTransposeOp(NodeDef& node)
    : window_(node),
      groups_(ParseGroups(node)),
      output_padding_(IntsAtLeast(node, "output_padding", 0)),
      output_shape_(node.GetInts("output_shape")) {}

ConvGeometry ConvTransposeOp::Geometry(const Inputs& inputs) const {
  ConvGeometry geometry = CountChannels(inputs, groups_, /*transposed=*/true);
  geometry.window = window_.Resolve(SpatialSizes(inputs[0]), SpatialSizes(inputs[1]));
  const size_t rank = geometry.window.size();
  if (!output_padding_.empty() && output_padding_.size() != rank) {
    Invalid("output_padding is {}, but there are {} spatial axes", ToString(output_padding_), rank);
  }
  if (!output_shape_.empty() && output_shape_.size() != rank && output_shape_.size() != rank + 2) {
    Invalid("output_shape is {}, but there are {} spatial axes", ToString(output_shape_), rank);
  }
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = geometry.window[i];
    const int64_t natural = CheckedAdd(CheckedMultiply(axis.input - 1, axis.stride),
                                       CheckedAdd(Extent(axis), output_padding_.empty() ? 0 : output_padding_[i]));
    if (output_shape_.empty() && !window_.pads_to_same()) {
      axis.output = CheckedAdd(natural, -CheckedAdd(axis.pad_begin, axis.pad_end));
      if (axis.output < 0) {
        Invalid("pads {} and {} crop an axis of only {} elements", axis.pad_begin, axis.pad_end, natural);
      }
      continue;
    }
    axis.output = output_shape_.empty() ? CheckedMultiply(axis.input, axis.stride)
                                        : output_shape_[output_shape_.size() - rank + i];
    if (axis.output < 0) Invalid("output_shape {} has a negative size", ToString(output_shape_));
    const int64_t excess = CheckedAdd(natural, -axis.output);
    const int64_t crop = std::max<int64_t>(excess, 0);
    axis.pad_begin = window_.auto_pad == AutoPad::kSameUpper ? crop / 2 : crop - crop / 2;
    axis.pad_end = excess - axis.pad_begin;  // Negative where the output grows.
  }
  return geometry;
}

std::vector<TensorType> ConvTransposeOp::Infer(const Inputs& inputs) const {
  return {ResultType(inputs, Geometry(inputs))};
}

void ConvTransposeOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const ConvGeometry geometry = Geometry(inputs);
  Window window = geometry.window;
  for (WindowAxis& axis : window) std::swap(axis.input, axis.output);
  const std::vector<double> data = Widen<double>(inputs[0]);
  const std::vector<double> weights = Widen<double>(inputs[1]);
  const std::vector<double> bias =
      inputs.has(2) ? Widen<double>(inputs[2]) : ScratchVector<double>(geometry.output_channels);
  const int64_t channels = geometry.input_channels / groups_;
  const int64_t filters = geometry.output_channels / groups_;
  const int64_t group_size = channels * ElementCount(SpatialSizes(inputs[0]));
  const int64_t taps = ElementCount(SpatialSizes(inputs[1]));
  const int64_t plane = ElementCount(SpatialSizes(outputs[0]));

  // Neighbouring inputs add to the same outputs, so threads share out the output channels.
  constexpr int64_t kFiltersPerItem = 8;
  const int64_t blocks = CeilDiv(filters, kFiltersPerItem);
  const auto compute = [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t slice = item / blocks;  // Counts the groups of all images.
      const int64_t group = slice % groups_;
      const int64_t first = item % blocks * kFiltersPerItem;
      const int64_t count = std::min(kFiltersPerItem, filters - first);
      std::vector<double> planes = ScratchVector<double>(count * plane);
      for (int64_t i = 0; i < count; ++i) std::fill_n(&planes[i * plane], plane, bias[group * filters + first + i]);
      if (group_size > 0) {
        Scatter(window, std::span(data).subspan(slice * group_size, group_size), channels,
                &weights[(group * channels * filters + first) * taps], filters * taps, planes);
      }
      Narrow<double>(planes, outputs[0], (slice * filters + first) * plane);
    }
  };
  context.threads().ParallelFor(geometry.batch * groups_ * blocks, group_size * taps + plane, compute);
}

void RegisterConvolutions(Registry& registry) {
  registry.Add({"Conv", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<ConvOp>});
  registry.Add({"ConvTranspose", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<ConvTransposeOp>});
}

}  // namespace ortlite
