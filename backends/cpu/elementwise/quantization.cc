#include "backends/cpu/elementwise/quantization.h"

#include <cmath>

#include "backends/cpu/elementwise/elementwise.h"
#include "core/tensor/elements.h"

namespace ortlite::cpu {
namespace {

using Kind = Argument::Kind;

constexpr Argument kData{Kind::kInput, 0};
constexpr Argument kScale{Kind::kInput, 1};
constexpr Argument kZeroPoint{Kind::kInput, 2};

class ProgramWriter {
 public:
  Argument Apply(Function function, DType dtype, std::array<Argument, 3> arguments) {
    program.instructions.push_back({{function, 0, 0, arguments}, RareFunction::kNone, dtype});
    return {Kind::kResult, static_cast<int>(program.instructions.size()) - 1};
  }
  Argument Cast(const Argument& value, DType to) { return Apply(Function::kOther, to, {value}); }

  TypedProgram program;
};

// A quotient of 16-bit floats that is rounded to float32 first still rounds to the right one.
TypedProgram Quantize(DType precision, DType codes, bool has_zero_point) {
  using enum Function;
  constexpr DType kReal = DType::kFloat32;
  const auto number = [](float value) { return Argument{Kind::kConstant, 0, value}; };
  const float levels = std::ldexp(1.0F, BitWidth(codes));
  const float lowest = kSignedTypes.Has(codes) ? -levels / 2 : 0;
  ProgramWriter writer;
  Argument value = writer.Apply(kDiv, kReal, {writer.Cast(kData, precision), writer.Cast(kScale, precision)});
  value = writer.Apply(kRound, kReal, {writer.Cast(value, precision)});
  value = writer.Apply(kWhere, kReal, {writer.Apply(kIsNan, kReal, {value}), number(0), value});
  if (has_zero_point) value = writer.Apply(kAdd, kReal, {value, kZeroPoint});
  writer.Apply(kMin, kReal, {writer.Apply(kMax, kReal, {value, number(lowest)}), number(lowest + levels - 1)});
  return writer.program;
}

// The product is rounded once: it is exact in the type that computes it, unless that is the result's.
TypedProgram Dequantize(DType codes, DType scale, DType result, bool has_zero_point) {
  const bool short_enough = result == DType::kFloat32 ? BitWidth(codes) <= 16 : BitWidth(codes) + BitWidth(scale) <= 24;
  const DType real = short_enough ? DType::kFloat32 : DType::kFloat64;
  ProgramWriter writer;
  const Argument centred = has_zero_point ? writer.Apply(Function::kSub, real, {kData, kZeroPoint}) : kData;
  writer.Apply(Function::kMul, real, {centred, kScale});
  return writer.program;
}

// Adds an axis ahead of `position`.
void InsertAxis(Operand& operand, int position, int64_t size, int64_t stride) {
  Shape shape = operand.shape();
  shape.insert(shape.begin() + position, size);
  operand.tensor = Placeholder(operand.dtype(), shape);
  operand.strides.insert(operand.strides.begin() + position, stride);
}

// Makes two axes of one: the blocks, and the elements of each.
void SplitIntoBlocks(Operand& operand, int axis, int64_t block_size) {
  Shape shape = operand.shape();
  const int64_t blocks = std::exchange(shape[axis], block_size) / block_size;
  operand.tensor = Placeholder(operand.dtype(), shape);
  InsertAxis(operand, axis, blocks, block_size * operand.strides[axis]);
}

// The operands in shapes in which the scales and zero points broadcast to the data.
Operands Aligned(Operands operands, int64_t given_axis, int64_t block_size) {
  if (!operands.inputs.back().present()) operands.inputs.pop_back();
  const int rank = operands.inputs[0].rank();
  const auto parameters = std::span(operands.inputs).subspan(1);
  if (parameters[0].tensor.size() == 1) {
    for (Operand& parameter : parameters) {
      parameter.tensor = Placeholder(parameter.dtype(), {});
      parameter.strides.clear();
    }
    return operands;
  }
  const int axis = NormalizeAxis(given_axis, rank);
  for (Operand& parameter : parameters) {
    if (block_size > 0) InsertAxis(parameter, axis + 1, 1, 0);
    while (block_size == 0 && parameter.rank() < rank - axis) InsertAxis(parameter, 1, 1, 0);
  }
  if (block_size > 0) {
    for (Operand* data : {&operands.inputs[0], &operands.outputs[0]}) SplitIntoBlocks(*data, axis, block_size);
  }
  return operands;
}

}  // namespace

std::optional<Offer> OfferQuantizationProgram(const Cpu& cpu, const QuantizationOp& op, const Operands& operands) {
  const bool quantizes = op.direction() == QuantizationOp::Direction::kQuantize;
  const Operand& data = operands.inputs[0];
  const DType scale = operands.inputs[1].dtype();
  const DType result = operands.outputs[0].dtype();
  const DType codes = quantizes ? result : data.dtype();
  if (!kIntegerTypes.Has(codes) || !kFloatTypes.Has(scale)) return std::nullopt;
  if (quantizes && (BitWidth(codes) > 16 || op.PrecisionFor(scale) == DType::kFloat64)) return std::nullopt;
  if (op.block_size() > 0 && data.shape()[NormalizeAxis(op.axis(), data.rank())] % op.block_size() != 0)
    return std::nullopt;
  const bool has_zero_point = operands.inputs.size() > 2 && operands.inputs[2].present();
  Offer offer{{}, {LayoutNeed::AnyStrides(OrderOf(data))}};
  for (const Operand& input : operands.inputs)
    offer.inputs.push_back(LayoutNeed::AnyStrides(RowMajorOrder(input.rank())));
  offer.prepare = [=, &cpu, &op](const Operands& placed, WeightCache&) {
    return MakeProgramKernel(cpu,
                             quantizes ? Quantize(op.PrecisionFor(scale), codes, has_zero_point)
                                       : Dequantize(codes, scale, result, has_zero_point),
                             Aligned(placed, op.axis(), op.block_size()),
                             fmt::format("{} {}", quantizes ? "quantize" : "dequantize", Name(codes)));
  };
  return offer;
}

}  // namespace ortlite::cpu
