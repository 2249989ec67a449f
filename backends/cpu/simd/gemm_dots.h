// The vector routine for a product with weights that lie as a model holds them, a row for each column of the result.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// output[row][column] = bias[column] + the dot product of data[row] and weights[column]. The bits of each depend on
// nothing else. It prefetches the weights that follow.
struct DotsProduct {
  static constexpr int64_t kTileColumns = 4;

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  ConstRows data;
  const void* weights = nullptr;  // Of the routine's type.
  const float* bias = nullptr;    // Optional.
  Rows output;
  int64_t weight_pitch = depth;
};

using MultiplyByDots = void(const DotsProduct& product);

// For weights of float32, float16 or bfloat16.
MultiplyByDots* MultiplyByDotsFor(Isa isa, DType dtype);

}  // namespace ortlite::cpu
