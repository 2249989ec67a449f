// Products of bfloat16 factors, with sums in float32.
//
// A pair is two bfloat16 that follow each other along the depth, the first in the lower half. It has the size of a
// float and is typed as one, so all that only addresses a product's factors serves pairs too, at half the depth. No
// float arithmetic may touch one. An odd depth is filled up with a zero.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

constexpr int64_t PairsOf(int64_t depth) { return (depth + 1) / 2; }

// Floats are rounded to nearest even, and a NaN stays one. A denormal counts as zero in a product.
struct Bfloat16Routines {
  // The instruction set's routines, but multiply_panel and multiply_row take pairs in a and b.
  Routines simd;

  // For a left operand: each row of `columns` floats becomes a row of pairs, which may start where it did.
  //   0 1 2 3 4   ->   0,1 2,3 4,(0)
  void (*round_rows)(const ConstRows& from, const Rows& to, int64_t rows, int64_t columns) = nullptr;

  // For a panel, whose `width` is whole vectors: each two rows become one of pairs. `to` may be `from`.
  //   0 1
  //   2 3   ->   0,2   1,3
  //   4 5        4,(0) 5,(0)
  void (*pair_rows)(const float* from, int64_t rows, int64_t width, float* to) = nullptr;
};

// Null unless this processor has the instructions, for the vectors of `isa`.
const Bfloat16Routines* Bfloat16RoutinesFor(Isa isa);

}  // namespace ortlite::cpu
