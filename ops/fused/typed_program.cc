#include "ops/fused/typed_program.h"

#include <algorithm>

#include "core/graph/op_cast.h"
#include "ops/math/rare_formula.h"
#include "ops/tensor/cast.h"

namespace ortlite {
namespace {

std::optional<TypedInstruction> InstructionOf(const ElementwiseOp& op, std::span<const DType> inputs) {
  const auto* rare = As<RareFormulaOp>(op);
  const TypedInstruction instruction{{op.function(), op.alpha(), op.beta()},
                                     rare != nullptr ? rare->rare() : RareFunction::kNone,
                                     inputs[op.function() == Function::kWhere ? 1 : 0]};
  // An exponent may have any type, but must lose nothing in that of its base.
  const bool holds =
      BitWidth(inputs.back()) < BitWidth(inputs[0]) && (kFloatTypes.Has(inputs[0]) || kIntegerTypes.Has(inputs.back()));
  const bool rounds = op.function() == Function::kPow && inputs[1] != inputs[0] && !holds;
  return instruction.IsCast() || rounds ? std::nullopt : std::optional(instruction);
}

}  // namespace

bool TypedInstruction::IsPredicate() const {
  using enum Function;
  return function == kIsNan || (function >= kEqual && function <= kGreaterOrEqual) || rare == RareFunction::kIsInf;
}

bool TypedInstruction::DividesIntegers() const {
  return kIntegerTypes.Has(dtype) && (function == Function::kDiv || function == Function::kPow ||
                                      rare == RareFunction::kTruncatedMod || rare == RareFunction::kFlooredMod);
}

TypedProgram WithTypes(const ElementProgram& program, std::span<const DType> inputs) {
  using enum Function;
  TypedProgram typed;
  typed.instructions.reserve(program.instructions.size());
  const auto is_bool = [&](const Argument& argument) {
    if (argument.kind == Argument::Kind::kInput) return inputs[argument.index] == DType::kBool;
    return argument.kind == Argument::Kind::kResult && typed.instructions[argument.index].result_type() == DType::kBool;
  };
  for (const Instruction& instruction : program.instructions) {
    const Function function = instruction.function;
    const auto values = std::span(instruction.arguments).subspan(function == kWhere ? 1 : 0);
    const bool on_bools =
        function == kNot || function == kAnd || function == kOr || std::ranges::any_of(values, is_bool);
    typed.instructions.push_back({instruction, RareFunction::kNone, on_bools ? DType::kBool : DType::kFloat32});
  }
  return typed;
}

bool IsElementwise(const Op& op) {
  return As<ProgramOp>(op) != nullptr || As<CastOp>(op) != nullptr || As<ElementwiseOp>(op) != nullptr ||
         As<TypedProgramOp>(op) != nullptr;
}

std::optional<TypedProgram> TypedProgramOf(const Op& op, std::span<const DType> inputs) {
  if (const auto* program = As<ProgramOp>(op)) return WithTypes(program->program(), inputs);
  if (const auto* program = As<TypedProgramOp>(op)) return program->program();
  std::optional<TypedInstruction> only;
  if (const auto* function = As<ElementwiseOp>(op)) only = InstructionOf(*function, inputs);
  if (const auto* cast = As<CastOp>(op)) only = {{}, RareFunction::kNone, cast->to()};
  if (!only || !IsPlain(only->dtype) || !std::ranges::all_of(inputs, IsPlain)) return std::nullopt;
  for (int index = 0; index < std::ssize(inputs); ++index) only->arguments.at(index) = {Argument::Kind::kInput, index};
  return TypedProgram{{*only}};
}

}  // namespace ortlite
