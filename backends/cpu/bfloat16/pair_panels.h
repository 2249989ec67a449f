// Right operands in bfloat16: packed matrices (gemm/gemm.h) whose elements are pairs (simd/gemm_bfloat16.h).
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/simd/gemm_bfloat16.h"

namespace ortlite::cpu {

// A place in a packed matrix of pairs.
struct PairTarget {
  float* panels = nullptr;
  int64_t rows = 0;  // Of each panel, in pairs.
  int64_t first_row = 0;
};

// Rounds a matrix of floats into PairsOf(rows) rows of the panels.
void PackPairs(const Bfloat16Routines& routines, const StridedMatrix& from, int64_t rows, int64_t columns,
               const PairTarget& to);

// A matrix, or filters of one tap, that the model holds only in this form. Its elements are the rounded ones.
class PairPanels final : public Weight {
 public:
  PairPanels(TensorType type, PanelFormat format, std::shared_ptr<void> memory);

  // The memory of an operand's weight, if that is held so and the operand is all of it: `rows` by `columns`, with these
  // strides. Otherwise null.
  static std::shared_ptr<void> MemoryOf(const Operand& operand, const StridedMatrix& strides, int64_t rows,
                                        int64_t columns);

  std::optional<int> channel_axis() const override { return format_.column_axis; }
  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

 private:
  int64_t rows() const { return shape()[1 - format_.column_axis]; }
  int64_t columns() const { return shape()[format_.column_axis]; }
  int64_t row_stride() const { return format_.column_axis == 0 ? 1 : columns(); }
  int64_t column_stride() const { return format_.column_axis == 0 ? rows() : 1; }

  // Widens `count` elements of a row, from `column` on and within one panel, to where they lie in row-major order.
  void Read(int64_t row, int64_t column, int64_t count, float* to) const;

  PanelFormat format_;
  std::shared_ptr<void> memory_;
};

}  // namespace ortlite::cpu
