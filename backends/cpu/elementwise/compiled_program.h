#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/simd/routines.h"
#include "ops/fused/element_program.h"

namespace ortlite {
struct TypedProgram;
}

namespace ortlite::cpu {

struct Elements;

// Runs a program one routine at a time, on blocks small enough to stay in the first-level cache.
class CompiledProgram {
 public:
  static constexpr int64_t kBlockBytes = 2048;

  // Whether there are routines for all of a program whose inputs have these types.
  static bool CanRun(Isa isa, const TypedProgram& program, std::span<const DType> inputs);

  // The types are those in which the operands lie in memory.
  CompiledProgram(const Routines& simd, const TypedProgram& program, std::span<const DType> inputs, DType output);

  // For an activation: float32 in, and float32 out.
  CompiledProgram(const Routines& simd, const ElementProgram& program);

  CompiledProgram(const CompiledProgram& other);
  CompiledProgram(CompiledProgram&& other) noexcept;
  ~CompiledProgram();

  int64_t length() const;
  int64_t block() const { return block_; }  // As many elements as fill kBlockBytes in its widest type.
  int64_t buffers() const { return buffers_; }

  // `buffers` has room for buffers() blocks. If there are any, `count` is at most block(). The output may be an input.
  void Run(const Elements* inputs, void* output, int64_t count, std::byte* buffers) const;

  // For an activation, and any count.
  void RunInPlace(float* values, int64_t count) const;

 private:
  struct Step;
  struct Constant;
  class Compiler;

  std::vector<Step> steps_;
  std::vector<Constant> constants_;
  int64_t block_ = kBlockBytes;
  int64_t buffers_ = 0;
};

}  // namespace ortlite::cpu
