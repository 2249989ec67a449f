// The vector routines for int8. They sit apart from Routines, since finding the processor's dot product takes time
// that a float model should not wait for.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// x86 without VNNI multiplies two neighbouring uint8 by two int8, and adds the products in 16 bits, with saturation.
// That is exact while |first weight + second weight| <= kMostPairSum. Of the few pairs that exceed it, the second
// weight is replaced by 0, and moves into an excess row that is multiplied by the same data once more.
inline constexpr int kMostPairSum = 128;

// The excess rows of one panel. If the unit {100, 90, 3, -4} lies in its row 5:
//   row 5 of the panel    100  0  3 -4
//   an excess row           0 90  0  0    with the entry 5 in `rows`
struct ExcessRows {
  static constexpr int64_t kEnd = INT64_MAX;

  const int64_t* rows = &kEnd;  // For each excess row, the panel's row that it belongs to, ascending; then kEnd.
  const float* b = nullptr;     // The excess rows, each panel_columns units wide.
};

// A unit is four bytes of neighbouring input channels. It takes the place of one float in Gathered and in packed
// matrices, so the float32 kernels' tables and panels serve as they are.
static_assert(sizeof(float) == 4 * sizeof(int8_t) && sizeof(float) == 2 * sizeof(int16_t));

// One way to compute the exact dot product of a unit of data and a unit of weights.
struct DotProduct {
  enum class Form : uint8_t {
    kUnsigned,  // Four uint8 of data, and four int8 of weights: VNNI.
    kSigned,    // Four int8 of each: NEON.
    kPairs,     // As kUnsigned, but summed in pairs, with ExcessRows.
    kWide,      // Two channels in a unit, with the uint8 data and the int8 weights both widened to int16.
  };

  Form form = Form::kWide;
  const char* name = "";  // The variant in a kernel's name.

  // As Routines::multiply_panel, with a table and without an epilogue. It writes int32 sums in whole vectors and whole
  // tiles, so the output needs room for tile_rows - 1 more rows. Nothing is added to them: with fetch_output, the
  // addend is where the caller will store the results, which is prefetched.
  void (*multiply)(const Product& product, ExcessRows excess) = nullptr;
};

// A byte b stands for ((b ^ flip) - zero_point) * scale. The flip is 0x80 for int8, which makes it unsigned.
struct Int8Form {
  float scale = 1;
  int zero_point = 0;
  uint8_t flip = 0;
};

// A block of a product's int32 sums, and how it is stored. Each element goes through
//   exact = data[row * pitch + column] + biases[column] - data_zero_point * weight_sums[column]
//           - (row_sums[row * lanes] - data_zero_point * depth) * weight_zero_points[column]
//   real  = exact * (epilogue.scale[column] * factors[column]) + epilogue.bias[column]
// Of the arrays by column, all but weight_sums are optional, and all but the factors are padded.
struct Sums {
  const int32_t* data = nullptr;
  int64_t pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int data_zero_point = 0;
  const int32_t* biases = nullptr;
  const int32_t* weight_sums = nullptr;
  const int32_t* row_sums = nullptr;  // The sum of each row's data. Null if no weight has a zero point.
  const int32_t* weight_zero_points = nullptr;
  const float* factors = nullptr;
  float factor = 1;           // Of all columns, in place of `factors`.
  RegisterEpilogue epilogue;  // For an int8 output, `real` counts its steps, and the clamp keeps it within 8 bits.

  void* output = nullptr;
  const void* addend = nullptr;  // Optional; it lies like the output, and has elements of the same size.
  int64_t output_pitch = 0;
  const int64_t* row_offsets = nullptr;  // Optional, in place of row * output_pitch.

  // An int8 output with an addend is rounded twice, as the model's two QuantizeLinear nodes do:
  //   output = quantize((round(real) + own_shift) * own_scale + dequantize(addend))
  Int8Form output_form;
  Int8Form addend_form;
  int own_shift = 0;
  float own_scale = 1;
};

// Winograd's F(2x2, 3x3) makes a tile's 2x2 outputs from 4x4 points.
inline constexpr int64_t kIntegerTilePoints = 16;
inline constexpr int64_t kIntegerTileOutputs = 4;

struct IntegerRoutines {
  DotProduct fastest;
  DotProduct wide;  // Which every processor has.

  // A depthwise convolution: column c comes from the data's uint8 number c alone. b is [tap][panel_columns] of int32.
  void (*multiply_depthwise)(const Product& product) = nullptr;

  // The same for a window of size x size taps without dilation along its lines, indexed as [size][stride] and null for
  // unusual ones. It loads each input once for all windows of a line. A line has `line_rows` rows, and the product
  // starts at row `first_row` of one.
  using Slide = void (*)(const Product& product, int64_t first_row, int64_t line_rows);
  std::array<std::array<Slide, 3>, 6> slide_depthwise = {};

  // Winograd's input transform. The table has a tap for each point and a row for each tile, and its depth counts at
  // least 2 * lanes bytes, which are read as byte ^ flip. Each row of `to` becomes [point][channel] of int16.
  void (*transform_inputs)(const Gathered& from, int64_t tiles, uint8_t flip, const Rows& to) = nullptr;

  // The output transform of int32 sums, with a line for each tile, divided by 4. Output i of a tile, counted row-major,
  // goes into the row places[4 * tile + i] of `to`. The columns are padded.
  void (*transform_outputs)(const ConstLines& from, int64_t tiles, int64_t columns, const int64_t* places,
                            const Rows& to) = nullptr;

  void (*store_int32)(const Sums& sums) = nullptr;
  void (*store_float32)(const Sums& sums) = nullptr;
  void (*store_int8)(const Sums& sums) = nullptr;

  // to[i] = from[i] ^ flip, as uint8, or as uint16 if `wide`.
  void (*recode)(const uint8_t* from, void* to, int64_t count, uint8_t flip, bool wide) = nullptr;

  // Makes unit i of the bytes from[plane * plane_pitch + i] ^ flip of up to four planes; if `wide`, of up to two, as
  // uint16.
  void (*interleave)(const uint8_t* from, int64_t planes, int64_t plane_pitch, float* to, int64_t count, uint8_t flip,
                     bool wide) = nullptr;

  // As QuantizeLinear and DequantizeLinear, to the last bit.
  void (*quantize)(const float* from, uint8_t* to, int64_t count, Int8Form form) = nullptr;
  void (*dequantize)(const uint8_t* from, float* to, int64_t count, Int8Form form) = nullptr;

  // Widens [lowest, highest] to hold all that are not NaN.
  void (*widen_range)(const float* from, int64_t count, float& lowest, float& highest) = nullptr;
};

const IntegerRoutines& IntegerRoutinesFor(Isa isa);

// Sets the routines of conv_int8.cc.
void AddIntegerConvRoutines(Isa isa, IntegerRoutines& routines);

}  // namespace ortlite::cpu
