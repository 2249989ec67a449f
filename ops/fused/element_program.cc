#include "ops/fused/element_program.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ortlite {
namespace {

// The constant of an instruction that combines one with the value so far.
std::optional<float> Bound(const Instruction& instruction, int position) {
  const auto running = [&](const Argument& argument) {
    return position == 0 ? argument.kind == Argument::Kind::kInput
                         : argument.kind == Argument::Kind::kResult && argument.index == position - 1;
  };
  if (instruction.function == Function::kRelu)
    return running(instruction.arguments[0]) ? std::optional(0.0F) : std::nullopt;
  for (const int side : {0, 1}) {
    const Argument& other = instruction.arguments[1 - side];
    if (running(instruction.arguments[side]) && other.kind == Argument::Kind::kConstant && !std::isnan(other.value)) {
      return other.value;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Clamp> ElementProgram::AsClamp() const {
  Clamp clamp{-std::numeric_limits<float>::infinity(), std::numeric_limits<float>::infinity()};
  for (int position = 0; position < std::ssize(instructions); ++position) {
    const Function function = instructions[position].function;
    const std::optional<float> bound = Bound(instructions[position], position);
    if (!bound) return std::nullopt;
    if (function == Function::kRelu || function == Function::kMax) {
      clamp = {std::max(clamp.low, *bound), std::max(clamp.high, *bound)};
    } else if (function == Function::kMin) {
      clamp = {std::min(clamp.low, *bound), std::min(clamp.high, *bound)};
    } else {
      return std::nullopt;
    }
  }
  return clamp;
}

std::optional<float> ElementProgram::AsLeakySlope() const {
  if (instructions.size() != 1 || instructions[0].arguments[0].kind != Argument::Kind::kInput) return std::nullopt;
  const Instruction& only = instructions[0];
  if (only.function == Function::kLeakyRelu) return only.alpha;
  if (only.function == Function::kPRelu && only.arguments[1].kind == Argument::Kind::kConstant) {
    return only.arguments[1].value;
  }
  return std::nullopt;
}

}  // namespace ortlite
