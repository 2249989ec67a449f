// The vector routines for int8. They sit apart from Routines, since finding the processor's dot product takes time
// that a float model should not wait for.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// x86 without VNNI adds two products of int8 in 16 bits, and saturates. That is exact while the two weights sum to at
// most kMostPairSum either way. Of the few pairs that do not, the second weight moves into a row of its own.
inline constexpr int kMostPairSum = 128;

// Those rows, for one panel.
struct ExcessRows {
  static constexpr int64_t kEnd = INT64_MAX;

  const int64_t* rows = &kEnd;  // Which of the panel's each adds to, in rising order, and then kEnd.
  const float* b = nullptr;     // Each has the full width of a panel.
};

// An exact dot product of two units of four bytes. A unit takes the place of a float in Gathered and in packed
// matrices.
struct DotProduct {
  enum class Form : uint8_t {
    kUnsigned,  // Four uint8 of data, and four int8 of weights.
    kSigned,    // Four int8 of each.
    kPairs,     // As kUnsigned, with ExcessRows.
    kWide,      // Two int16 of each: the values of kUnsigned.
  };

  Form form = Form::kWide;
  const char* name = "";

  // As multiply_panel, with a table. It writes whole vectors of int32 sums, for fewer than tile_rows rows past the
  // last.
  void (*multiply)(const Product& product, ExcessRows excess) = nullptr;
};

// A byte b stands for ((b ^ flip) - zero) * scale. The flip is 0x80 for int8, which makes it unsigned.
struct Int8Form {
  float scale = 1;
  int zero = 0;
  uint8_t flip = 0;
};

// Rows of sums, and what becomes of them. Arrays by column are padded. The exact sum is
//   data[row][column] + offsets[column] - row_sums[row] * weight_zeros[column]
struct Sums {
  const int32_t* data = nullptr;
  int64_t pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  const int32_t* offsets = nullptr;
  const int32_t* row_sums = nullptr;  // One in each vector. This and the next are null for symmetric weights.
  const int32_t* weight_zeros = nullptr;
  RegisterEpilogue epilogue;  // With a scale and a bias. For int8 it has a clamp, which keeps them in range.

  void* output = nullptr;
  const void* addend = nullptr;  // Optional; it lies like the output, and has elements of the same size.
  int64_t output_pitch = 0;

  // For int8, the rounded result r gives (r + own_shift) * own_scale, to which the addend is added.
  Int8Form output_form;
  Int8Form addend_form;
  int own_shift = 0;
  float own_scale = 1;
};

// Weights of 2, 4 or 8 bits, with a scale and a zero point for each block of them: weight = (code - zero) * scale.
// At 4 bits:   byte 0 = code 0 | code 1 << 4,   byte 1 = code 2 | code 3 << 4,   ...
struct NBitWeights {
  const uint8_t* bytes = nullptr;  // Whole blocks.
  const float* scales = nullptr;
  const float* zeros = nullptr;  // Null stands for the middle of the range.
  int64_t block_size = 0;        // A power of two, from kMostLanes up.
  int64_t count = 0;
};

enum class ZeroPoints : uint8_t { kMiddle, kWhole, kAny };  // kWhole: values that a code could hold.

// A few rows of floats times filters of codes, which stay in registers. Each lane takes a word of 32 bits, and in each
// step the next of its codes; so the data is [vector of words][step][row][lane], with zeros past its end.
struct NBitProduct {
  static constexpr int kMostRows = 4;

  NBitWeights first;  // The other filters follow it in each of its arrays.
  ZeroPoints zeros = ZeroPoints::kAny;
  int64_t filters = 0;
  const float* data = nullptr;
  int64_t rows = 0;
  Rows output;
};

struct IntegerRoutines {
  DotProduct fastest;
  DotProduct wide;  // Which every processor has.

  // Column c comes from byte c alone, as uint8. b is [tap][panel_columns] of int32.
  void (*multiply_depthwise)(const Product& product) = nullptr;

  void (*store_int32)(const Sums& sums) = nullptr;
  void (*store_float32)(const Sums& sums) = nullptr;
  void (*store_int8)(const Sums& sums) = nullptr;

  // Each byte ^ flip; if `wide`, as 16 bits.
  void (*recode)(const uint8_t* from, void* to, int64_t count, uint8_t flip, bool wide) = nullptr;

  // The same for up to four planes, whose bytes at each position make one unit.
  void (*interleave)(const uint8_t* from, int64_t planes, int64_t plane_pitch, float* to, int64_t count,
                     uint8_t flip) = nullptr;

  // As QuantizeLinear and DequantizeLinear, to the last bit.
  void (*quantize)(const float* from, uint8_t* to, int64_t count, Int8Form form) = nullptr;
  void (*dequantize)(const uint8_t* from, float* to, int64_t count, Int8Form form) = nullptr;

  // Widens [lowest, highest] to hold all that are not NaN.
  void (*widen_range)(const float* from, int64_t count, float& lowest, float& highest) = nullptr;

  // By bits, for 2, 4 and 8. The result is padded.
  std::array<void (*)(const NBitWeights& from, float* to), 9> unpack_nbit = {};
  std::array<void (*)(const NBitProduct& product), 9> multiply_nbit = {};
};

const IntegerRoutines& IntegerRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
