// Element-wise functions and casts as one, in any mixture of types.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ops/fused/element_program.h"
#include "ops/math/rare_function.h"

namespace ortlite {

// Its arguments are first cast to `dtype`, except for Where's condition. One without any function is just that cast.
struct TypedInstruction : Instruction {
  RareFunction rare = RareFunction::kNone;  // Names a Function::kOther.
  DType dtype = DType::kFloat32;

  bool IsCast() const { return function == Function::kOther && rare == RareFunction::kNone; }
  bool IsPredicate() const;
  DType result_type() const { return IsPredicate() ? DType::kBool : dtype; }

  // Whether it may divide by zero, which is an error, unless its second argument is positive.
  bool DividesIntegers() const;
};

// Its value is that of the last instruction, cast to the output's type. It has the limits of an ElementProgram.
struct TypedProgram {
  std::vector<TypedInstruction> instructions;
};

// The inputs broadcast to the output.
class TypedProgramOp final : public Op {
 public:
  explicit TypedProgramOp(TypedProgram program) : program_(std::move(program)) {}

  const TypedProgram& program() const { return program_; }

 private:
  TypedProgram program_;
};

// The same program, in which a bool is no longer a float.
TypedProgram WithTypes(const ElementProgram& program, std::span<const DType> inputs);

// Whether it is a cast, an element-wise function or a program of either kind.
bool IsElementwise(const Op& op);

// What such an operator does to inputs of these types. Nothing if its function has no name, or a type is not plain.
std::optional<TypedProgram> TypedProgramOf(const Op& op, std::span<const DType> inputs);

}  // namespace ortlite
