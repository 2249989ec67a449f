// Rows of floats times constant weights, both rounded to bfloat16.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/gemm_bfloat16.h"

namespace ortlite {
class EpilogueOp;
}

namespace ortlite::cpu {

// A smaller product would gain little, and is often a transform of coordinates or colours.
inline constexpr int64_t kLeastBfloat16Depth = 16;
inline constexpr int64_t kLeastBfloat16Columns = 8;

constexpr bool SuitsBfloat16(int64_t depth, int64_t columns) {
  return depth >= kLeastBfloat16Depth && columns >= kLeastBfloat16Columns;
}

// Null unless the model's precision is bfloat16, and the processor has it.
inline const Bfloat16Routines* Bfloat16RoutinesOf(const Cpu& cpu) {
  return cpu.precision == Precision::kBfloat16 ? Bfloat16RoutinesFor(cpu.isa) : nullptr;
}

// With it, Multiply of gemm.h takes pairs. It must get no staging, which would treat them as floats.
inline Cpu ForPairs(const Cpu& cpu) {
  return {Bfloat16RoutinesFor(cpu.isa)->simd, cpu.caches, cpu.conv, cpu.memory, cpu.isa, cpu.precision};
}

class Bfloat16Product {
 public:
  // Null if the product stays float32. One whose weights are not constant has plain sums, and so does.
  static std::shared_ptr<const Bfloat16Product> For(const Cpu& cpu, const EpilogueOp& op, int64_t depth,
                                                    int64_t columns);

  Bfloat16Product(const Cpu& cpu, int64_t depth, int64_t columns);

  // The matrices of a MatMul's constant, packed_pairs() apart: those that the model holds, or else ones packed once.
  std::shared_ptr<void> MatricesOf(const Operand& b, WeightCache& cache) const;
  int64_t packed_pairs() const;

  int64_t most_rows() const;  // Of a task.
  int64_t ScratchFloats(int64_t rows) const { return rows * pitch_; }

  // As Multiply of gemm.h, for a product without a table whose a is floats and whose b is pairs. Each chunk of a is
  // rounded into `scratch`, where it stays in the cache while the panels pass.
  void Multiply(const Product& product, Range columns, float* scratch) const;

 private:
  void MultiplyAndFetch(const Product& pairs, Range columns, const float* next_rows, int64_t pitch) const;

  const Bfloat16Routines& routines_;
  Cpu cpu_;
  int64_t depth_;
  int64_t columns_;
  int64_t chunks_;
  int64_t pitch_;      // Of the scratch.
  bool stays_cached_;  // Whether the weights are one chunk, which stays in the second-level cache.
};

}  // namespace ortlite::cpu
