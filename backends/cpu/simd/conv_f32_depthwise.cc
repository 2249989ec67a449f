// Depthwise convolutions, with a channel in each lane.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/conv_f32_depthwise.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/conv_f32_depthwise.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

constexpr int kDepthwiseRows = 6;

template <int kRows, int kVectors>
HWY_INLINE void DepthwiseTile(const Product& product, int64_t row, int64_t column, int64_t count) {
  const Gathered& from = product.a;
  const int64_t weights_pitch = (product.columns + kLanes - 1) / kLanes * kLanes;
  Vector sums[kVectors][kRows];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector bias = product.epilogue.bias == nullptr ? Zeros() : Load(product.epilogue.bias + column + v * kLanes);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[v][r] = bias;
  }
  const float* const* table = from.table + row;
  const float* b = product.b + column;
  for (int64_t tap = 0; tap < from.taps; ++tap, table += from.pitch, b += weights_pitch) {
    Vector weights[kVectors];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Load(b + v * kLanes);
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v][r] = hn::MulAdd(Load(table[r] + column + v * kLanes, count), weights[v], sums[v][r]);
      }
    }
  }
  if (product.addend.data != nullptr) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* addend = product.addend.Row(row + r) + column;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][r] =
          hn::Add(sums[v][r], Load(addend + v * kLanes, count));
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) ActivateAll(sums[v], product.epilogue, column + v * kLanes);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    float* output = product.output.Row(row + r) + column;
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v][r], output + v * kLanes, count);
  }
}

template <int kRows>
HWY_NOINLINE void DepthwiseRows(const Product& product, int64_t row) {
  int64_t column = 0;
  for (; column + 2 * kLanes <= product.columns; column += 2 * kLanes)
    DepthwiseTile<kRows, 2>(product, row, column, kLanes);
  for (; column < product.columns; column += kLanes)
    DepthwiseTile<kRows, 1>(product, row, column, product.columns - column);
}

void MultiplyDepthwise(const Product& product) {
  int64_t row = 0;
  for (; row + kDepthwiseRows <= product.rows; row += kDepthwiseRows) DepthwiseRows<kDepthwiseRows>(product, row);
  for (; row < product.rows; ++row) DepthwiseRows<1>(product, row);
}

template <int kLines>
using SlidingSums = Vector[kLines][kSlidingOutputs];

// Adds one input line to the output lines [kFirst, kEnd). Each input is loaded once for all taps that read it. The
// weights for kFirst are at `b`, and those for the next line `b_line` floats before. Moves `table` and `b` on by kTaps.
template <int kTaps, int kStride, int kFirst, int kEnd, int kLines>
HWY_INLINE void AddSlidingTaps(SlidingSums<kLines>& sums, const float* const*& table, const float*& b, int64_t b_pitch,
                               int64_t b_line, int64_t column, int64_t count) {
  Vector weights[kEnd - kFirst][kTaps];
  ORTLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap, b += b_pitch) {
    ORTLITE_UNROLL for (int l = 0; l < kEnd - kFirst; ++l) weights[l][tap] = Load(b - l * b_line);
  }
  ORTLITE_UNROLL for (int input = 0; input < (kSlidingOutputs - 1) * kStride + kTaps; ++input) {
    if (input % kStride >= kTaps) continue;  // It lies between the windows.
    const Vector value = Pinned(Load(table[input] + column, count));
    ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) {
      const int tap = input - r * kStride;
      if (tap < 0 || tap >= kTaps) continue;
      ORTLITE_UNROLL for (int l = kFirst; l < kEnd; ++l) {
        sums[l][r] = Pinned(hn::MulAdd(value, weights[l - kFirst][tap], sums[l][r]));
      }
    }
  }
  table += kTaps;
}

// As kTaps, it means that the number is only known at run time. The taps then go in pieces that fit the registers.
constexpr int kAnyTaps = 0;

// AddSlidingTaps for a whole line of `taps` taps.
template <int kTaps, int kStride, int kFirst, int kEnd, int kLines>
HWY_INLINE void AddInputLine(SlidingSums<kLines>& sums, const float* const* table, const float*& b, int64_t b_pitch,
                             int64_t taps, int64_t column, int64_t count) {
  const int64_t b_line = taps * b_pitch;
  if constexpr (kTaps == kAnyTaps) {
    static_assert(kLines == 1);
    for (; taps >= 7; taps -= 7) AddSlidingTaps<7, kStride, 0, 1>(sums, table, b, b_pitch, b_line, column, count);
    if ((taps & 4) != 0) AddSlidingTaps<4, kStride, 0, 1>(sums, table, b, b_pitch, b_line, column, count);
    if ((taps & 2) != 0) AddSlidingTaps<2, kStride, 0, 1>(sums, table, b, b_pitch, b_line, column, count);
    if ((taps & 1) != 0) AddSlidingTaps<1, kStride, 0, 1>(sums, table, b, b_pitch, b_line, column, count);
  } else {
    AddSlidingTaps<kTaps, kStride, kFirst, kEnd>(sums, table, b, b_pitch, b_line, column, count);
  }
}

// `shift` leads from the product's first line to this one.
HWY_INLINE void StoreSlidingSums(Vector (&sums)[kSlidingOutputs], const Product& product, SecondLine shift, int64_t row,
                                 int64_t column, int64_t count) {
  const int64_t rows = product.rows - row;
  if (product.addend.data != nullptr) {
    const float* addend = product.addend.data + shift.addend + row * product.addend.pitch + column;
    ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) {
      if (r < rows) sums[r] = hn::Add(sums[r], Load(addend + r * product.addend.pitch, count));
    }
  }
  ActivateAll(sums, product.epilogue, column);
  const int64_t pitch = product.output.pitch;
  float* output = product.output.data + shift.output + row * pitch + column;
  ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r, output = Opaque(output + pitch)) {
    if (r < rows) Store(sums[r], output, count);
  }
}

// kSlidingOutputs outputs of each line, for one vector of channels.
template <int kTaps, int kStride, int kLines>
HWY_INLINE void SlideTile(const Product& product, int64_t taps, SecondLine second, int64_t row, int64_t column,
                          int64_t count) {
  // The product may have only some of the a.depth channels, which start at a.offset in each input.
  const int64_t b_pitch = (product.a.depth + kLanes - 1) & -kLanes;
  const int64_t channel = product.a.offset + column;
  SlidingSums<kLines> sums;
  const Vector bias = product.epilogue.bias == nullptr ? Zeros() : Load(product.epilogue.bias + column);
  ORTLITE_UNROLL for (int l = 0; l < kLines; ++l) {
    ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) sums[l][r] = bias;
  }
  const float* const* table = product.a.table + row * kStride;
  const float* b = product.b + column;
  if constexpr (kLines == 2) {
    AddInputLine<kTaps, kStride, 0, 1>(sums, table, b, b_pitch, taps, channel, count);
    table += product.a.pitch;
  }
  int64_t lines = product.a.taps - (kLines - 1);
  do {
    AddInputLine<kTaps, kStride, 0, kLines>(sums, table, b, b_pitch, taps, channel, count);
    table += product.a.pitch;
  } while (--lines > 0);
  if constexpr (kLines == 2) {
    b -= kTaps * b_pitch;
    AddInputLine<kTaps, kStride, 1, 2>(sums, table, b, b_pitch, taps, channel, count);
  }
  StoreSlidingSums(sums[0], product, {}, row, column, count);
  if constexpr (kLines == 2) StoreSlidingSums(sums[1], product, second, row, column, count);
}

// Prefetches what the tile at `row` will be the first to touch: its outputs, and its part of their last input line.
template <int kStride>
HWY_INLINE void FetchTile(const Product& product, int64_t line, int64_t output_shift, int64_t row, int64_t column) {
  const float* const* inputs = product.a.table + (product.a.taps - 1 + line) * product.a.pitch + row * kStride;
  const float* output = product.output.data + output_shift + row * product.output.pitch + column;
  ORTLITE_UNROLL for (int i = 0; i < kSlidingOutputs * kStride; ++i)
      __builtin_prefetch(inputs[i] + product.a.offset + column);
  ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) __builtin_prefetch(output + r * product.output.pitch);
}

template <int kTaps, int kStride, int kLines = 1>
void SlideDepthwiseBy(const Product& description, int64_t taps, SecondLine second = {}) {
  const Product product = description;
  for (int64_t row = 0; row < product.rows; row += kSlidingOutputs) {
    int64_t column = 0;
    const bool fetches = product.fetch_output && row + kSlidingOutputs < product.rows;
    for (; column + kLanes <= product.columns; column += kLanes) {
      for (int line = 0; line < kLines && fetches && column % kMostLanes == 0; ++line)
        FetchTile<kStride>(product, line, line * second.output, row + kSlidingOutputs, column);
      SlideTile<kTaps, kStride, kLines>(product, taps, second, row, column, kLanes);
    }
    if (column < product.columns)
      SlideTile<kTaps, kStride, kLines>(product, taps, second, row, column, product.columns - column);
  }
}

template <int kStride>
void SlideDepthwise(const Product& product, int64_t taps) {
  if (taps == 3) return SlideDepthwiseBy<3, kStride>(product, taps);
  if (taps == 5) return SlideDepthwiseBy<5, kStride>(product, taps);
  SlideDepthwiseBy<kAnyTaps, kStride>(product, taps);
}

// A template, so that only the targets with enough registers compile the routines.
template <int kLines = kRegisters / 16>
SlideTwoLines* TwoLinesRoutine([[maybe_unused]] int64_t taps) {
  if constexpr (kLines == 2) {
    if (taps == 3) return SlideDepthwiseBy<3, 1, kLines>;
    if (taps == 5) return SlideDepthwiseBy<5, 1, kLines>;
    if (taps == 7) return SlideDepthwiseBy<7, 1, kLines>;
  }
  return nullptr;
}

SlideTwoLines* TwoLinesRoutineFor(int64_t taps) { return TwoLinesRoutine(taps); }

void AddRoutines(Routines& routines) {
  routines.multiply_depthwise = MultiplyDepthwise;
  routines.slide_depthwise[1] = SlideDepthwise<1>;
  routines.slide_depthwise[2] = SlideDepthwise<2>;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/conv_f32_depthwise.h"

namespace ortlite::cpu {

void AddConvDepthwiseRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

SlideTwoLines* SlideTwoLinesFor(Isa isa, int64_t taps) { return ORTLITE_FOR_ISA(isa, TwoLinesRoutineFor)(taps); }

}  // namespace ortlite::cpu
#endif
