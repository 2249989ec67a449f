// A block of rows and columns, between where it lies in an operand and consecutive elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/simd/element_routines.h"

namespace ortlite::cpu {

// How blocks lie in one operand. Strides and offsets count elements.
struct BlockLayout {
  int64_t element_bytes = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  std::vector<int64_t> columns;  // The offset of each, in place of a stride, where they span several axes unevenly.
  SpreadRoutine* spread = nullptr;

  bool Steps(int64_t stride) const { return columns.empty() && column_stride == stride; }
};

struct Block {
  int64_t rows = 1;
  int64_t columns = 1;

  bool IsOneRunIn(const BlockLayout& layout) const {
    return layout.Steps(1) && (rows == 1 || layout.row_stride == columns);
  }
};

// The block where it lies if it is one run, and else in `buffer`. That has room for the block or for a scalar's copies,
// and for kSpreadExcess bytes more.
Elements Gather(const std::byte* first, const BlockLayout& layout, Block block, std::byte* buffer);

void Scatter(const std::byte* buffer, Block block, const BlockLayout& layout, std::byte* first);

}  // namespace ortlite::cpu
