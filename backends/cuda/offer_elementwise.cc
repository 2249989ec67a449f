// Programs on floats, single functions on integers and float64, and casts.
#include <algorithm>

#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/offers.h"
#include "ops/math/rare_formula.h"
#include "ops/tensor/cast.h"

namespace ortlite::cuda {
namespace {

static_assert(ElementProgram::kMostInstructions <= kMostSteps);
static_assert(ElementProgram::kMostInputs <= ProgramArguments::kMostInputs);

// Any strides will do. The output follows the order of the first input that is as large, constants last.
Offer OfferInAnyLayout(const Operands& operands, TypeSet storage) {
  const Operand& output = operands.outputs[0];
  Offer offer;
  const Operand* lead = nullptr;
  for (const Operand& input : operands.inputs) {
    offer.overwritable.push_back(static_cast<int>(offer.inputs.size()));
    offer.inputs.push_back(LayoutNeed::AnyStrides(RowMajorOrder(input.rank())).StoredAs(storage));
    const bool leads = lead == nullptr || (lead->constant != nullptr && input.constant == nullptr);
    if (input.shape() == output.shape() && leads) lead = &input;
  }
  offer.outputs = {
      LayoutNeed::AnyStrides(lead != nullptr ? OrderOf(*lead) : RowMajorOrder(output.rank())).StoredAs(storage)};
  return offer;
}

// Of the inputs and then the output, all in the output's shape.
std::vector<Strides> AllStrides(const Operands& operands) {
  std::vector<Strides> strides;
  for (const Operand& input : operands.inputs) {
    strides.push_back(BroadcastStrides(input.shape(), input.strides, operands.outputs[0].shape()));
  }
  strides.push_back(operands.outputs[0].strides);
  return strides;
}

// The first that is no mask, if there is one.
const Operand& MainInput(const Operands& operands) {
  const auto numbers = [](const Operand& input) { return input.dtype() != DType::kBool; };
  const auto found = std::ranges::find_if(operands.inputs, numbers);
  return found != operands.inputs.end() ? *found : operands.inputs[0];
}

// Without instructions it is a Cast, whose result may become infinite.
std::unique_ptr<Kernel> PrepareProgram(const ElementProgram& program, const Operands& operands) {
  const Operand& output = operands.outputs[0];
  const LoopNest loops = Coalesce(output.shape(), OrderOf(output), AllStrides(operands));
  const int rank = static_cast<int>(loops.sizes.size());
  const auto comes_whole = [&](const Operand& operand, const Strides& strides, int width) {
    return operand.dtype() != DType::kBool && ComesInRuns(operand.offset, loops.sizes, strides, rank - 1, width);
  };
  const int width = comes_whole(output, loops.strides.back(), 8) ? FullWidth(operands) : 4;
  Shape runs = loops.sizes;
  runs.back() = CeilDiv(runs.back(), width);
  ProgramArguments prepared{.width = width,
                            .runs = ElementCount(runs),
                            .rank = rank,
                            .innermost_size = loops.sizes.back(),
                            .input_count = static_cast<int>(operands.inputs.size())};
  std::transform(runs.rbegin(), runs.rend(), prepared.sizes, MakeDivider);
  const auto describe = [&](const Operand& operand, const Strides& strides) {
    ProgramArguments::Array array{.type = StorageOf(operand), .whole = comes_whole(operand, strides, width)};
    std::copy(strides.rbegin(), strides.rend(), array.strides);
    return array;
  };
  for (int index = 0; index < prepared.input_count; ++index) {
    prepared.inputs[index] = describe(operands.inputs[index], loops.strides[index]);
  }
  prepared.output = describe(output, loops.strides.back());
  for (const Instruction& instruction : program.instructions) {
    Step& step = prepared.steps[prepared.step_count++];
    step = {.function = instruction.function, .alpha = instruction.alpha, .beta = instruction.beta};
    for (int side = 0; side < 3; ++side) {
      const Argument& argument = instruction.arguments[side];
      step.constants[side] = argument.value;
      if (argument.kind == Argument::Kind::kInput) step.sources[side] = argument.index;
      if (argument.kind == Argument::Kind::kResult) step.sources[side] = prepared.input_count + argument.index;
    }
  }
  const bool casts = program.instructions.empty();
  const std::string name = KernelName(casts ? "cast" : "elementwise", MainInput(operands));
  return MakeKernel({name}, [prepared, casts](const KernelContext& context, Queue& queue) {
    ProgramArguments arguments = prepared;
    for (int index = 0; index < arguments.input_count; ++index) {
      arguments.inputs[index].data = const_cast<void*>(context.inputs[index]);
    }
    arguments.output.data = context.outputs[0];
    if (!casts && kHalfTypes.Has(arguments.output.type)) arguments.overflow = queue.fault();
    return Enqueue(arguments, queue.stream());
  });
}

// Where only picks elements, so it takes them as integers of their width.
DType SameWidthInteger(DType dtype) {
  const int bits = BitWidth(dtype);
  return bits == 8 ? DType::kUint8 : (bits == 16 ? DType::kUint16 : (bits == 32 ? DType::kUint32 : DType::kInt64));
}

std::unique_ptr<Kernel> PrepareTyped(TypedArguments prepared, const Operands& operands) {
  const Function function = prepared.function;
  const bool casts = function == Function::kOther && prepared.rare == RareFunction::kNone;
  const Operand& output = operands.outputs[0];
  const auto type_of = [&](const Operand& operand) {
    return function == Function::kWhere ? SameWidthInteger(operand.dtype()) : operand.dtype();
  };
  prepared.input_count = static_cast<int>(operands.inputs.size());
  std::vector<Strides> strides = AllStrides(operands);
  strides.insert(strides.end() - 1, TypedArguments::kOutput - prepared.input_count, Strides(output.rank(), 0));
  prepared.elements = MakeNest<4>(output.shape(), OrderOf(output), strides);
  std::ranges::transform(operands.inputs, prepared.types, type_of);
  prepared.types[TypedArguments::kOutput] = type_of(output);
  const bool divides =
      kWholeTypes.Has(output.dtype()) && (function == Function::kDiv || prepared.rare == RareFunction::kTruncatedMod ||
                                          prepared.rare == RareFunction::kFlooredMod);
  const auto enqueue = [prepared, divides](const KernelContext& context, Queue& queue) {
    TypedArguments arguments = prepared;
    std::copy_n(context.inputs, arguments.input_count, arguments.inputs);
    arguments.output = context.outputs[0];
    if (divides) arguments.fault = queue.fault();
    return Enqueue(arguments, queue.stream());
  };
  return MakeKernel({KernelName(casts ? "cast" : "elementwise", MainInput(operands))}, enqueue);
}

bool HasTypedKernel(const TypedArguments& typed, const Operands& operands) {
  using enum Function;
  if (typed.function == kWhere) return BitWidth(operands.outputs[0].dtype()) <= 64;
  const auto among = [&](std::initializer_list<Function> functions) {
    return std::ranges::count(functions, typed.function) > 0;
  };
  const DType dtype = operands.inputs[0].dtype();
  const bool whole = (kWholeTypes | kBoolType).Has(dtype);
  if (typed.rare > RareFunction::kIsInf) return false;
  if (typed.rare != RareFunction::kNone) return whole || dtype == DType::kFloat32 || dtype == DType::kFloat64;
  if (among({kNot, kAnd, kOr})) return whole;
  if (among({kReciprocal, kSqrt, kFloor, kCeil, kRound})) return dtype == DType::kFloat64;
  return (whole || dtype == DType::kFloat64) && among({kAbs, kNeg, kSign, kRelu, kAdd, kSub, kMul, kDiv, kMax, kMin,
                                                       kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual});
}

bool HasCastKernel(DType from, DType to) {
  constexpr TypeSet kTypes = kFloatTypes | kWholeTypes | kBoolType;
  // The kernel would round these twice.
  if (kHalfTypes.Has(to) && from != DType::kFloat32 && BitWidth(from) >= 32) return false;
  return kTypes.Has(from) && kTypes.Has(to);
}

}  // namespace

std::optional<Offer> OfferElementwise(const Op& op, const Operands& operands) {
  if (const auto* program = dynamic_cast<const ProgramOp*>(&op)) {
    Offer offer = OfferInAnyLayout(operands, kHalfTypes);
    offer.prepare = [program](const Operands& placed, WeightCache&) {
      return PrepareProgram(program->program(), placed);
    };
    return offer;
  }
  TypedArguments typed;
  if (const auto* elementwise = dynamic_cast<const ElementwiseOp*>(&op)) {
    typed = {.function = elementwise->function(), .alpha = elementwise->alpha(), .beta = elementwise->beta()};
    if (const auto* rare = dynamic_cast<const RareFormulaOp*>(&op)) typed.rare = rare->rare();
    if (!HasTypedKernel(typed, operands)) return std::nullopt;
  } else if (dynamic_cast<const CastOp*>(&op) == nullptr ||
             !HasCastKernel(operands.inputs[0].dtype(), operands.outputs[0].dtype())) {
    return std::nullopt;
  }
  constexpr TypeSet kStorageTypes = kHalfTypes | TypeSet{DType::kFloat32};
  const bool converts = dynamic_cast<const CastOp*>(&op) != nullptr && kStorageTypes.Has(operands.inputs[0].dtype()) &&
                        kStorageTypes.Has(operands.outputs[0].dtype());
  Offer offer = OfferInAnyLayout(operands, {});
  offer.prepare = [typed, converts](const Operands& placed, WeightCache&) {
    return converts ? PrepareProgram({}, placed) : PrepareTyped(typed, placed);
  };
  return offer;
}

}  // namespace ortlite::cuda
