// The vector routine that turns a tile of a quantized matrix into floats.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// A row-major matrix of int8, uint8, int4 or uint4, as the model holds it. Of two 4-bit codes, the first is in the low
// bits, and each row starts a byte. With group = row / group_rows * group_pitch + column / group_columns:
//   element[row][column] = (codes[row][column] - zero_points[group]) * scales[group]
// Two rows of four 4-bit codes, in blocks of two along the rows (which in truth are longer):
//   byte                0     1  |  2     3
//   code, low first    0 1   2 3 | 4 5   6 7
//   group               0     1  |  2     3
struct QuantizedMatrix {
  const uint8_t* codes = nullptr;
  const uint8_t* zero_points = nullptr;  // Optional; of the codes' type.
  const float* scales = nullptr;
  int64_t columns = 0;
  int bits = 8;
  bool is_signed = false;
  bool rounds_to_float16 = false;
  int64_t group_rows = 1;
  int64_t group_columns = 1;  // 1, a multiple of kMostLanes, or all.
  int64_t group_pitch = 0;
  const float* levels = nullptr;  // Optional, for uint4: the 16 numbers that the codes stand for.
  bool high_first = false;        // With levels: whether a byte's first code is in its high bits after all.
};

// Where a tile's floats go, with rows and columns counted from the tile's first. Whole vectors are written, to
//   data[column / panel_columns * panel_pitch + row * pitch + column % panel_columns]
// That makes the panels of gemm/panels.h, or plain rows if panel_pitch is panel_columns.
struct FloatTile {
  float* data = nullptr;
  int64_t pitch = 0;
  int64_t panel_pitch = 0;
};

// The columns start at a multiple of the lanes.
using DequantizeTile = void(const QuantizedMatrix& matrix, Range rows, Range columns, const FloatTile& to);

DequantizeTile* DequantizeTileFor(Isa isa);

}  // namespace ortlite::cpu
