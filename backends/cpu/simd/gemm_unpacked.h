// The vector routines for float32 products that use each element too seldom for packing to pay.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// output = a x b, for a few rows of a. It reads b once, row after row, so the output should fit the first-level cache.
struct FewRowsProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  ConstRows a;
  ConstRows b;
  Rows output;
};

// output = epilogue(a x b + addend) for `count` pairs of dense matrices, whose depth and columns are at most the lanes.
// The results, and the optional addends, follow each other. The addends are apart from the output.
struct TinyProducts {
  int64_t count = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  ConstRows a;  // A whole matrix is one of these rows.
  ConstRows b;
  float* output = nullptr;
  const float* addend = nullptr;
  RegisterEpilogue epilogue;
};

struct UnpackedRoutines {
  void (*multiply_few_rows)(const FewRowsProduct& product) = nullptr;
  void (*multiply_tiny)(const TinyProducts& products) = nullptr;
};

const UnpackedRoutines& UnpackedRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
