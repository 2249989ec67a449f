// The vector routines that slide a window along the lines of planar data, with a pixel in each lane.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// One line of a pool's output. The lines under its windows are combined into `padded`, and then the taps along that:
//   padded[lead + i] = the sum or maximum of input[plane * plane_pitch + row * row_pitch + i]   for i < inputs
//   output[o] = that of padded[o * stride + tap * dilation], divided by counts[o] * outer_count
struct PooledLine {
  const float* input = nullptr;
  int64_t planes = 1;
  int64_t plane_pitch = 0;
  int64_t rows = 1;
  int64_t row_pitch = 0;
  int64_t inputs = 0;

  // Elsewhere it holds 0 or -infinity, for as far as whole vectors of outputs and of inputs reach.
  float* padded = nullptr;
  int64_t lead = 0;

  int64_t taps = 1;
  int64_t dilation = 1;
  int64_t stride = 1;
  const float* counts = nullptr;  // Padded. Null if nothing is divided.
  float outer_count = 1;
  float* output = nullptr;
  int64_t outputs = 0;
};

struct WindowRoutines {
  void (*max_line)(const PooledLine& line);
  void (*sum_line)(const PooledLine& line);

  // to[row][column * step] += from[row][column]
  void (*add_rows)(const ConstRows& from, const Rows& to, int64_t step, int64_t rows, int64_t columns);
};

const WindowRoutines& WindowRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
