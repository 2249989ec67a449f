// Several element-wise functions as one, on float32. A bool is 0 or 1 inside a program.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ops/math/elementwise.h"

namespace ortlite {

struct Argument {
  enum class Kind : uint8_t { kNone, kInput, kResult, kConstant };

  Kind kind = Kind::kNone;
  int index = 0;  // Of an input, or of an earlier instruction.
  float value = 0;
};

struct Instruction {
  Function function = Function::kOther;
  float alpha = 0;
  float beta = 0;
  std::array<Argument, 3> arguments;
};

// min(max(x, low), high), which keeps NaN.
struct Clamp {
  float low;
  float high;
};

// Its value is that of the last instruction.
struct ElementProgram {
  static constexpr int kMostInstructions = 16;
  static constexpr int kMostInputs = 8;

  std::vector<Instruction> instructions;

  // The forms of a program of one input that kernels apply in registers.
  std::optional<Clamp> AsClamp() const;
  std::optional<float> AsLeakySlope() const;
};

// The inputs broadcast to the output. Each of them, and the output, is float32 or bool.
class ProgramOp final : public Op {
 public:
  explicit ProgramOp(ElementProgram program) : program_(std::move(program)) {}

  const ElementProgram& program() const { return program_; }

 private:
  ElementProgram program_;
};

}  // namespace ortlite
