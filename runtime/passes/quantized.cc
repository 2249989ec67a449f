// Finds the products of int8 in quantized graphs, however they are spelled, and moves what follows into them.
#include "runtime/passes/quantized.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/fused/integer_product.h"
#include "ops/math/matmul.h"
#include "ops/nn/pool.h"
#include "ops/quantization/integer_sums.h"
#include "ops/quantization/quantize.h"
#include "ops/quantization/quantized_weight.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/transpose.h"
#include "runtime/passes/rules.h"

namespace ortlite {
namespace {

using Direction = QuantizationOp::Direction;

// So many products of two bytes, each less its zero point, always fit int32.
constexpr int64_t kLongestExactSum = std::numeric_limits<int32_t>::max() / (255 * 255);

ValueId OptionalInput(const TypedNode& node, int index) {
  return index < std::ssize(node.inputs) ? node.inputs[index] : kNoValue;
}

// Products and quotients of a few such scales stay far inside float32.
bool IsOrdinaryScale(float scale) { return scale > 1e-12F && scale < 1e12F; }

// The node behind `value`, if it converts between float32 and integers with constant scales and zero points.
const TypedNode* Conversion(const GraphEditor& editor, ValueId value, Direction direction) {
  const auto* op = editor.OpOf<QuantizationOp>(value);
  if (op == nullptr || op->direction() != direction || !op->IsOrdinary()) return nullptr;
  const TypedNode* node = editor.Producer(value);
  if (!node->native_types.empty()) return nullptr;
  const DType real = editor.DTypeOf(direction == Direction::kQuantize ? node->inputs[0] : value);
  const ValueId scale = node->inputs[1];
  const ValueId zero = OptionalInput(*node, 2);
  const bool constant = editor.HasElements(scale) && (zero == kNoValue || editor.HasElements(zero));
  return constant && real == DType::kFloat32 && editor.DTypeOf(scale) == DType::kFloat32 ? node : nullptr;
}

std::optional<Quantization> PerTensor(const GraphEditor& editor, ValueId value, Direction direction) {
  const TypedNode* node = Conversion(editor, value, direction);
  if (node == nullptr) return std::nullopt;
  const DType codes = editor.DTypeOf(direction == Direction::kQuantize ? value : node->inputs[0]);
  const auto scale = static_cast<float>(editor.ScalarOf(node->inputs[1]).value_or(0));
  if (!kInt8Types.Has(codes) || !IsOrdinaryScale(scale)) return std::nullopt;
  const ValueId zero = OptionalInput(*node, 2);
  return Quantization{scale, zero == kNoValue ? 0 : static_cast<int>(editor.ScalarOf(zero).value_or(0))};
}

// A constant of one number, or of one for each channel of a group or of all, as the last. Empty if it is absent.
template <typename Number, typename Wide = Number>
std::vector<Number> ForEachChannel(const Tensor& constant, int64_t channels) {
  if (constant.dtype() == DType::kUndefined) return {};
  const std::vector<Wide> values = Widen<Wide>(constant);
  std::vector<Number> numbers(channels);
  for (auto number = numbers.begin(); number != numbers.end();) {
    number =
        std::transform(values.begin(), values.end(), number, [](Wide value) { return static_cast<Number>(value); });
  }
  return numbers;
}

template <typename Number, typename Wide = Number>
std::vector<Number> ForEachChannel(const GraphEditor& editor, ValueId constant, int64_t channels) {
  return ForEachChannel<Number, Wide>(constant == kNoValue ? Tensor() : editor.TensorOf(constant), channels);
}

// Whether an operand that broadcasts to the output varies along no other axis than its channels.
bool IsByChannel(const GraphEditor& editor, ValueId operand, ValueId output, const EpilogueOp& op) {
  const auto along = [](const Tensor& tensor, int axis) {
    return tensor.size() == 1 || (axis >= 0 && tensor.shape()[axis] == tensor.size());
  };
  const int axis = op.channel_axes[0] - (editor.RankOf(output) - editor.RankOf(operand));
  return editor.graph().deriver().Decide(along, editor.graph().TermOf(operand), axis);
}

// Without `conv` it is a matrix product.
template <typename Conv = ConvOp>
std::shared_ptr<IntegerProductOp> NewProduct(const GraphEditor& editor, const TypedNode& node,
                                             const Conv* conv = nullptr) {
  auto op = std::make_shared<IntegerProductOp>();
  if (conv != nullptr) {
    const Tensor data = Placeholder(DType::kFloat32, editor.ShapeOf(node.inputs[0]));
    const Tensor weights = Placeholder(DType::kFloat32, editor.ShapeOf(node.inputs[1]));
    op->geometry = conv->Geometry(Inputs({&data, &weights}));
  }
  op->channel_axes = {conv != nullptr ? 1 : editor.RankOf(node.outputs[0]) - 1};
  op->transposed = std::is_same_v<Conv, ConvTransposeOp>;
  op->column_axis = conv == nullptr || op->transposed ? 1 : 0;
  return op;
}

// The matrix behind a transposed one.
ValueId Untransposed(const GraphEditor& editor, ValueId weights, IntegerProductOp& op) {
  const auto* transpose = editor.OpOf<TransposeOp>(weights);
  if (op.geometry || transpose == nullptr || transpose->Permutation(2)[0] != 1) return weights;
  op.column_axis = 0;
  return editor.InputOf(weights);
}

void StartFromSums(GraphEditor& editor, const TypedNode& node, const IntegerSumsOp& sums) {
  const ValueId data_zero = node.inputs[IntegerSumsOp::kDataZero];
  if (sums.conv() == nullptr && editor.RankOf(node.inputs[IntegerSumsOp::kWeights]) != 2) return;
  if (data_zero != kNoValue && editor.RankOf(data_zero) != 0) return;
  const auto op = NewProduct(editor, node, sums.conv());
  const ValueId weights = Untransposed(editor, node.inputs[IntegerSumsOp::kWeights], *op);
  const ValueId zero = node.inputs[IntegerSumsOp::kWeightsZero];
  if (!editor.graph().IsConstant(weights) || (zero != kNoValue && !editor.HasElements(zero))) return;
  op->weight_zeros = ForEachChannel<int32_t, int64_t>(editor, zero, editor.ShapeOf(weights)[op->column_axis]);
  editor.Fuse(op, {node.inputs[0], weights, kNoValue, kNoValue, data_zero, kNoValue});
}

// A float product of a DequantizeLinear and a quantized weight.
template <typename Conv = ConvOp>
void StartFromFloats(GraphEditor& editor, const TypedNode& node, const Conv* conv = nullptr) {
  const std::optional<Quantization> data = PerTensor(editor, node.inputs[0], Direction::kDequantize);
  if (!data || (conv == nullptr && editor.RankOf(node.inputs[1]) != 2)) return;
  const auto op = NewProduct(editor, node, conv);
  const ValueId matrix = Untransposed(editor, node.inputs[1], *op);
  const auto source = editor.graph().IsConstant(matrix) ? AsQuantized(WeightOf(editor.TensorOf(matrix))) : nullptr;
  if (source == nullptr || source->dtype() != DType::kFloat32 || source->scales().dtype() != DType::kFloat32) return;
  const Tensor& weights = source->codes();
  if (!kInt8Types.Has(weights.dtype())) return;
  const int64_t channels = op->geometry ? op->geometry->output_channels : weights.shape()[op->column_axis];
  const bool by_channel = source->scales().size() == 1 || source->channel_axis() == op->column_axis;
  const ValueId bias = conv != nullptr ? OptionalInput(node, 2) : kNoValue;
  if (!by_channel || channels == 0 || weights.size() / channels > kLongestExactSum) return;
  if (bias != kNoValue && !editor.HasElements(bias)) return;
  op->epilogue.scale = ForEachChannel<float>(source->scales(), channels);
  if (!std::ranges::all_of(op->epilogue.scale, IsOrdinaryScale)) return;
  for (float& scale : op->epilogue.scale) scale *= data->scale;
  op->epilogue.bias = ForEachChannel<float>(editor, bias, channels);
  op->weight_zeros = ForEachChannel<int32_t, int64_t>(source->zero_points(), channels);
  const TypedNode& input = *editor.Producer(node.inputs[0]);
  const ValueId codes = editor.builder().Constant(weights).id();
  editor.Fuse(op, {input.inputs[0], codes, kNoValue, kNoValue, OptionalInput(input, 2), kNoValue});
}

// `bytes` are the two operands and then their zero points.
void StartFedProduct(GraphEditor& editor, const TypedNode& node, const std::array<ValueId, 4>& bytes, float scale) {
  const auto op = NewProduct(editor, node);
  op->fed_weights = true;
  op->sum_scale = scale;
  editor.Fuse(op, {bytes[0], bytes[1], kNoValue, kNoValue, bytes[2], kNoValue, bytes[3]});
}

// A float product of two DequantizeLinears.
void StartFromComputedFloats(GraphEditor& editor, const TypedNode& node) {
  const std::optional<Quantization> a = PerTensor(editor, node.inputs[0], Direction::kDequantize);
  const std::optional<Quantization> b = PerTensor(editor, node.inputs[1], Direction::kDequantize);
  const auto exact = [](const Tensor& left) { return left.shape().back() <= kLongestExactSum; };
  if (!a || !b || !editor.Decide(exact, node.inputs[0])) return;
  const TypedNode& left = *editor.Producer(node.inputs[0]);
  const TypedNode& right = *editor.Producer(node.inputs[1]);
  StartFedProduct(editor, node, {left.inputs[0], right.inputs[0], OptionalInput(left, 2), OptionalInput(right, 2)},
                  a->scale * b->scale);
}

bool IsIntegerMatMul(const TypedNode& node) {
  const auto* sums = node.As<IntegerSumsOp>();
  return sums != nullptr && sums->conv() == nullptr;
}

// The maximum of bytes is that of the same numbers as floats, for which every backend has a kernel.
void PoolAsFloats(GraphEditor& editor, const TypedNode& node) {
  GraphBuilder& builder = editor.builder();
  const Wire bytes = editor.WireOf(node.inputs[0]);
  const Wire one = builder.Scalar(DType::kFloat32, 1);
  const Wire pooled = builder.AddOp(*node.op, {builder.Add("DequantizeLinear", {bytes, one})})[0];
  editor.Replace(builder.Add("QuantizeLinear", {pooled, one}, {{"output_dtype", bytes.dtype()}}));
}

// Of a table that is fed, only the rows that are looked up need to become floats.
void GatherFirst(GraphEditor& editor, const TypedNode& node) {
  const ValueId table = node.inputs[0];
  const auto smaller = [](const Tensor& a, const Tensor& b) { return a.size() < b.size(); };
  if (!PerTensor(editor, table, Direction::kDequantize) || !editor.Decide(smaller, node.outputs[0], table)) return;
  const TypedNode& conversion = *editor.Producer(table);
  std::vector<ValueId> inputs(conversion.inputs.begin(), conversion.inputs.end());
  inputs[0] = editor.AddOp(*node.op, {inputs[0], node.inputs[1]});
  editor.Condense(editor.AddOp(*conversion.op, inputs));
}

const IntegerProductOp* SoleProduct(const GraphEditor& editor, ValueId value, DType dtype) {
  const bool fits = editor.HasOneUser(value) && editor.DTypeOf(value) == dtype;
  return fits ? editor.OpOf<IntegerProductOp>(value) : nullptr;
}

// Makes the current node a changed copy of the product behind `value`, whose input `index` becomes `input`.
void Extend(GraphEditor& editor, ValueId value, IntegerProductOp op, int index = 0, ValueId input = kNoValue) {
  std::vector<ValueId> inputs(editor.Producer(value)->inputs.begin(), editor.Producer(value)->inputs.end());
  if (input != kNoValue) inputs[index] = input;
  editor.Fuse(std::make_shared<IntegerProductOp>(std::move(op)), inputs);
}

void FuseBiasOrScale(GraphEditor& editor, const TypedNode& node, bool adds) {
  const ValueId output = node.outputs[0];
  for (int side = 0; side < 2; ++side) {
    const ValueId value = node.inputs[side];
    const ValueId operand = node.inputs[1 - side];
    const IntegerProductOp* op = SoleProduct(editor, value, adds ? DType::kInt32 : DType::kFloat32);
    if (op == nullptr || operand == value || !editor.HaveOneType(value, output)) continue;
    if (!IsByChannel(editor, operand, output, *op) || editor.HasElements(operand) != adds) continue;
    if (adds && op->sum_bias.empty()) {
      IntegerProductOp biased = *op;
      biased.sum_bias = ForEachChannel<int32_t, int64_t>(editor, operand, editor.SizeOf(output, op->channel_axes[0]));
      return Extend(editor, value, std::move(biased));
    }
    const bool unscaled = op->epilogue.scale.empty() && op->sum_scale == 1;
    if (!adds && unscaled && editor.InputOf(value, IntegerProductOp::kScale) == kNoValue) {
      return Extend(editor, value, *op, IntegerProductOp::kScale, operand);
    }
  }
}

void FuseCastBiasOrScale(GraphEditor& editor, const TypedNode& node) {
  const ValueId output = node.outputs[0];
  if (const auto* cast = node.As<CastOp>(); cast != nullptr && cast->to() == DType::kFloat32) {
    if (const auto* op = SoleProduct(editor, node.inputs[0], DType::kInt32)) Extend(editor, node.inputs[0], *op);
    return;
  }
  const bool adds = editor.Is(output, Function::kAdd);
  if (adds || editor.Is(output, Function::kMul)) FuseBiasOrScale(editor, node, adds);
}

void FuseAddition(GraphEditor& editor, const TypedNode& sum, const Quantization& total) {
  const std::optional<Quantization> first = PerTensor(editor, sum.inputs[0], Direction::kDequantize);
  const std::optional<Quantization> second = PerTensor(editor, sum.inputs[1], Direction::kDequantize);
  if (!first || !second) return;
  const std::array forms = {*first, *second};
  const std::array bytes = {editor.InputOf(sum.inputs[0]), editor.InputOf(sum.inputs[1])};
  if (!editor.HaveOneType(bytes[0], bytes[1])) return;
  // The later of two products takes the other's result, so that neither has to wait.
  const int later = editor.IsComputedAfter(bytes[1], bytes[0]) ? 1 : 0;
  for (const int side : {later, 1 - later}) {
    const IntegerProductOp* op = SoleProduct(editor, bytes[side], editor.DTypeOf(bytes[side]));
    if (op == nullptr || op->addition || !editor.HasOneUser(sum.inputs[side]) || bytes[0] == bytes[1]) continue;
    IntegerProductOp adding = *op;
    adding.addition = {forms[side], forms[1 - side], total};
    return Extend(editor, bytes[side], std::move(adding), EpilogueOp::kResidual, bytes[1 - side]);
  }
}

}  // namespace

bool IsQuantized(const TypedGraph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const TypedNode* node) {
    const bool reads_bytes =
        !node->inputs.empty() && node->inputs[0] != kNoValue && kInt8Types.Has(graph.DTypeOf(node->inputs[0]));
    return reads_bytes || node->As<QuantizationOp>() != nullptr;
  });
}

void StartIntegerProducts(GraphEditor& editor, const TypedNode& node) {
  const ValueId output = node.outputs[0];
  if (const auto* sums = node.As<IntegerSumsOp>()) return StartFromSums(editor, node, *sums);
  if (const auto* conv = node.As<ConvOp>(); conv != nullptr) return StartFromFloats(editor, node, conv);
  if (node.As<MatMulOp>() != nullptr) return StartFromFloats(editor, node);
  if (node.As<GatheringOp>() != nullptr) return GatherFirst(editor, node);
  if (node.As<PoolOp>() != nullptr && node.outputs.size() == 1 && kInt8Types.Has(editor.DTypeOf(output))) {
    return PoolAsFloats(editor, node);
  }
  FuseCastBiasOrScale(editor, node);
}

void StartCpuIntegerProducts(GraphEditor& editor, const TypedNode& node) {
  if (const auto* conv = node.As<ConvTransposeOp>(); conv != nullptr) return StartFromFloats(editor, node, conv);
  if (node.As<MatMulOp>() != nullptr) return StartFromComputedFloats(editor, node);
  if (IsIntegerMatMul(node)) {
    return StartFedProduct(editor, node, {node.inputs[0], node.inputs[1], node.inputs[2], node.inputs[3]}, 1);
  }
  FuseCastBiasOrScale(editor, node);
}

void SpellOutIntegerProducts(GraphEditor& editor, const TypedNode& node) {
  if (!IsIntegerMatMul(node)) return;
  const auto wire = [&](int input) {
    return node.inputs[input] == kNoValue ? Wire() : editor.WireOf(node.inputs[input]);
  };
  editor.Replace(SpellOutIntegerSums(editor.builder(), wire(0), wire(1), wire(2), wire(3)));
}

void FuseQuantization(GraphEditor& editor, const TypedNode& node) {
  const std::optional<Quantization> form = PerTensor(editor, node.outputs[0], Direction::kQuantize);
  if (!form) return;
  const ValueId value = node.inputs[0];
  if (editor.Is(value, Function::kAdd) && editor.HasOneUser(value)) {
    return FuseAddition(editor, *editor.Producer(value), *form);
  }
  const IntegerProductOp* op = SoleProduct(editor, value, DType::kFloat32);
  if (op == nullptr || editor.InputOf(value, IntegerProductOp::kScale) != kNoValue) return;
  const Epilogue& epilogue = op->epilogue;
  const auto moderate = [](float number) { return std::abs(number) < 1e15F; };
  if (epilogue.residual || !epilogue.slopes.empty() || !epilogue.activation.AsClamp()) return;
  if (!std::ranges::all_of(epilogue.scale, moderate) || !std::ranges::all_of(epilogue.bias, moderate)) return;
  IntegerProductOp quantizing = *op;
  quantizing.result = form;
  Extend(editor, value, std::move(quantizing));
}

}  // namespace ortlite
