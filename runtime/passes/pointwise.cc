// A pointwise convolution mixes channels alone, so it commutes with what mixes pixels alone, and linearly.
#include <algorithm>
#include <utility>

#include "core/backend/weight.h"
#include "core/tensor/elements.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/tensor/concat.h"
#include "runtime/passes/rules.h"

namespace ortlite {
namespace {

constexpr int kWeights = 1;
constexpr int kBias = 2;
constexpr int kSizes = 3;  // Of Resize.

// With fewer, a pass over the larger picture takes longer than the multiplications that it saves.
constexpr int64_t kLeastEnlargedChannels = 64;

bool IsUnpadded(const WindowAxis& axis) { return axis.pad_begin == 0 && axis.pad_end == 0; }

// And one whose sums may be taken apart.
bool IsPointwiseConv(const GraphEditor& editor, ValueId value) {
  const auto* conv = editor.OpOf<ConvOp>(value);
  if (conv == nullptr || conv->groups() != 1 || editor.DTypeOf(value) != DType::kFloat32) return false;
  const Tensor& weights = editor.TensorOf(editor.InputOf(value, kWeights));
  if (!IsConstant(weights) || ElementCount(weights.shape(), 2, weights.rank()) != 1) return false;
  if (NeedsPlainSums(editor, *editor.Producer(value))) return false;
  return std::ranges::all_of(conv->Geometry(editor.InputsOf(*editor.Producer(value))).window,
                             [](const WindowAxis& axis) { return axis.stride == 1 && IsUnpadded(axis); });
}

std::vector<Wire> WiresOf(const GraphEditor& editor, ValueIds values) {
  std::vector<Wire> wires(values.size());
  std::ranges::transform(values, wires.begin(), [&](ValueId value) { return editor.WireOf(value); });
  return wires;
}

// Without padding, the average of the bias is the bias.
void PoolFirst(GraphEditor& editor, const TypedNode& node, const PoolOp& pool) {
  const ValueId mixed = node.inputs[0];
  if (pool.pooling() != Pooling::kAverage || !editor.HasOneUser(mixed) || !IsPointwiseConv(editor, mixed)) return;
  if (editor.TensorOf(node.outputs[0]).size() > editor.TensorOf(mixed).size() / 2 ||
      !std::ranges::all_of(pool.Geometry(editor.InputsOf(node)), IsUnpadded))
    return;
  const TypedNode& conv = *editor.Producer(mixed);
  std::vector<Wire> inputs = WiresOf(editor, conv.inputs);
  GraphBuilder& builder = editor.builder();
  inputs[0] = builder.AddOp(*node.op, {inputs[0]})[0];
  builder.SetSource(*conv.source);
  editor.Replace(builder.AddOp(*conv.op, inputs)[0]);
}

// A Resize's `sizes`, for data of another number of channels. Undefined if it has none.
Tensor SizesFor(const Inputs& inputs, int64_t channels) {
  if (!inputs.has(kSizes) || inputs[kSizes].size() != inputs[0].rank()) return {};
  std::vector<int64_t> sizes = inputs.Ints(kSizes, "sizes");
  sizes[1] = channels;
  return Tensor::From<int64_t>({std::ssize(sizes)}, sizes);
}

// Whether a Resize that is worth moving computes the value, and would treat `channels` channels as it treats its own.
bool IsEnlargement(const GraphEditor& editor, ValueId value, int64_t channels) {
  const auto* resize = editor.OpOf<ResamplingOp>(value);
  if (resize == nullptr || !editor.HasOneUser(value)) return false;
  const Inputs inputs = editor.InputsOf(*editor.Producer(value));
  Shape shape = inputs[0].shape();
  const int64_t own_channels = std::exchange(shape[1], channels);
  if (own_channels < kLeastEnlargedChannels || inputs[0].size() > editor.TensorOf(value).size() / 2) return false;
  const std::vector<ResizeAxis> axes = resize->Axes(inputs);
  if (axes[1].Changes(own_channels)) return false;

  const Tensor data = Placeholder(DType::kFloat32, shape);
  const Tensor sizes = SizesFor(inputs, channels);
  std::vector<const Tensor*> changed = {&data};
  for (int index = 1; index < inputs.size(); ++index) changed.push_back(inputs.has(index) ? &inputs[index] : nullptr);
  if (sizes.dtype() != DType::kUndefined) changed[kSizes] = &sizes;
  const std::vector<ResizeAxis> others = resize->Axes(Inputs(std::move(changed)));
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const bool same = axis == 1
                          ? !others[1].Changes(channels)
                          : others[axis].sources == axes[axis].sources && others[axis].weights == axes[axis].weights;
    if (!same || !axes[axis].outside.empty()) return false;
  }
  return true;
}

// Conv(Concat(Resize(a), b)) is Resize(Conv(a)) + Conv(b), each with its share of the weights.
void EnlargeLast(GraphEditor& editor, const TypedNode& node) {
  const ValueId data = node.inputs[0];
  const Shape& shape = editor.ShapeOf(node.outputs[0]);
  const auto* concat = editor.OpOf<ConcatOp>(data);
  const bool joined = concat != nullptr && editor.HasOneUser(data) && concat->Axis(static_cast<int>(shape.size())) == 1;
  const ValueIds parts = joined ? editor.Producer(data)->inputs : node.inputs.first(1);
  const auto resized = [&](ValueId part) { return editor.OpOf<ResamplingOp>(part) != nullptr; };
  const auto empty = [&](ValueId part) { return part == kNoValue || editor.graph().IsEmpty(part); };
  if (std::ranges::none_of(parts, resized) || std::ranges::any_of(parts, empty) ||
      !IsPointwiseConv(editor, node.outputs[0]))
    return;
  std::vector<bool> enlarged;
  for (const ValueId part : parts) enlarged.push_back(IsEnlargement(editor, part, shape[1]));
  if (std::ranges::count(enlarged, true) == 0) return;

  GraphBuilder& builder = editor.builder();
  Wire bias = node.inputs.size() > kBias ? editor.WireOf(node.inputs[kBias]) : Wire();
  std::vector<Wire> terms;
  std::vector<Wire> others;
  int64_t channel = 0;
  const auto mix = [&](const Wire& x, const Wire& own_bias) {
    const int64_t first = std::exchange(channel, channel + x.shape()[1]);
    return builder.AddOp(*node.op,
                         {x, builder.Slice(editor.WireOf(node.inputs[kWeights]), 1, first, channel), own_bias})[0];
  };
  for (size_t begin = 0, end = 1; begin < parts.size(); begin = end++) {
    if (enlarged[begin]) {
      const TypedNode& resize = *editor.Producer(parts[begin]);
      std::vector<Wire> inputs = WiresOf(editor, resize.inputs);
      inputs[0] = mix(inputs[0], {});
      if (Tensor sizes = SizesFor(editor.InputsOf(resize), shape[1]); sizes.dtype() != DType::kUndefined)
        inputs[kSizes] = builder.Constant(std::move(sizes));
      builder.SetSource(*resize.source);
      terms.push_back(builder.AddOp(*resize.op, inputs)[0]);
      builder.SetSource(*node.source);
      continue;
    }
    while (end < parts.size() && !enlarged[end]) ++end;
    const std::vector<Wire> run = WiresOf(editor, parts.subspan(begin, end - begin));
    others.push_back(
        mix(run.size() == 1 ? run[0] : builder.Add("Concat", run, {{"axis", 1}}), std::exchange(bias, {})));
  }
  // The convolutions come last, where they can take the sum so far as their residual.
  terms.insert(terms.end(), others.begin(), others.end());
  if (bias) {
    Shape by_channel(shape.size() - 1, 1);
    by_channel[0] = shape[1];
    terms.push_back(builder.Reshape(bias, by_channel));
  }
  Wire sum = terms[0];
  for (const Wire& term : std::span(terms).subspan(1)) sum = builder.Add("Add", {sum, term});
  editor.Replace(sum);
}

// Whether the value is a sigmoid, plain or hard, with one number for each channel of the one image of `shape`.
bool IsChannelGate(const GraphEditor& editor, ValueId value, const Shape& shape) {
  if (!editor.Is(value, Function::kSigmoid) && !editor.Is(value, Function::kHardSigmoid)) return false;
  Shape by_channel(shape.size(), 1);
  by_channel[1] = shape[1];
  return shape[0] == 1 && editor.ShapeOf(value) == by_channel;
}

}  // namespace

// A gate lies between 0 and 1, so no weight overflows by it.
void GateWeights(GraphEditor& editor, const TypedNode& node) {
  constexpr int64_t kLeastPixelsForOutput = 6;  // Gated weights must also be packed in each run.
  if (node.As<ConvOp>() == nullptr) return;
  const ValueId gated = node.inputs[0];
  if (!editor.Is(gated, Function::kMul) || !editor.HasOneUser(gated) || editor.Producer(gated)->inputs.size() != 2)
    return;
  const Shape& shape = editor.ShapeOf(gated);
  const int side = IsChannelGate(editor, editor.InputOf(gated, 0), shape) ? 0 : 1;
  const ValueId gate = editor.InputOf(gated, side);
  const ValueId data = editor.InputOf(gated, 1 - side);
  if (!IsChannelGate(editor, gate, shape) || editor.ShapeOf(data) != shape ||
      ElementCount(shape) < kLeastPixelsForOutput * editor.TensorOf(node.inputs[kWeights]).size() ||
      !IsPointwiseConv(editor, node.outputs[0]))
    return;
  GraphBuilder& builder = editor.builder();
  // Gated weights stay float32, which costs a wide layer more than a pass over its data does.
  constexpr int64_t kLeastOutputsForBfloat16 = 32;
  if (builder.multiplies_bfloat16() && editor.ShapeOf(node.inputs[kWeights])[0] >= kLeastOutputsForBfloat16) return;
  std::vector<Wire> inputs = WiresOf(editor, node.inputs);
  inputs[0] = editor.WireOf(data);
  builder.SetSource(*editor.Producer(gated)->source);
  inputs[kWeights] = builder.Add("Mul", {inputs[kWeights], editor.WireOf(gate)});
  builder.SetSource(*node.source);
  editor.Replace(builder.AddOp(*node.op, inputs)[0]);
}

void MovePointwiseConv(GraphEditor& editor, const TypedNode& node) {
  if (const auto* pool = node.As<PoolOp>()) return PoolFirst(editor, node, *pool);
  if (node.As<ConvOp>() != nullptr) EnlargeLast(editor, node);
}

}  // namespace ortlite
