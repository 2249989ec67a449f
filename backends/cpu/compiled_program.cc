#include "backends/cpu/compiled_program.h"

#include <algorithm>
#include <utility>

namespace ortlite::cpu {

CompiledProgram::CompiledProgram(const Routines& simd, ElementProgram program)
    : simd_(simd), program_(std::move(program)) {
  for (Instruction& instruction : program_.instructions) {
    for (Argument& argument : instruction.arguments) {
      if (argument.kind != Argument::Kind::kConstant) continue;
      argument.index = static_cast<int>(constants_.size());
      constants_.emplace_back().fill(argument.value);
    }
  }
}

void CompiledProgram::Run(const Stream* inputs, float* output, int64_t count) const {
  alignas(64) float results[ElementProgram::kMostInstructions][kBlock];
  for (int64_t position = 0; position < length(); ++position) {
    const Instruction& instruction = program_.instructions[position];
    std::array<Stream, 3> streams;
    for (size_t slot = 0; slot < streams.size(); ++slot) {
      const Argument& argument = instruction.arguments[slot];
      if (argument.kind == Argument::Kind::kInput) streams[slot] = inputs[argument.index];
      if (argument.kind == Argument::Kind::kResult) streams[slot] = {results[argument.index]};
      if (argument.kind == Argument::Kind::kConstant) streams[slot] = {constants_[argument.index].data(), 0};
    }
    simd_.apply(instruction.function, instruction.alpha, instruction.beta, streams.data(),
                position + 1 == length() ? output : results[position], count);
  }
}

void CompiledProgram::RunInPlace(float* values, int64_t count) const {
  for (int64_t done = 0; done < count; done += kBlock) {
    const Stream input{values + done};
    Run(&input, values + done, std::min(kBlock, count - done));
  }
}

}  // namespace ortlite::cpu
