// Depthwise convolutions, with a channel in each lane.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/conv_f32_depthwise.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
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

// Each input is loaded once for all taps that read it. Moves `table` and `b` on to the next tap.
template <int kTaps, int kStride>
HWY_INLINE void AddSlidingTaps(Vector (&sums)[kSlidingOutputs], const float* const*& table, const float*& b,
                               int64_t b_pitch, int64_t column, int64_t count) {
  Vector weights[kTaps];
  ORTLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap, b += b_pitch) weights[tap] = Load(b);
  ORTLITE_UNROLL for (int input = 0; input < (kSlidingOutputs - 1) * kStride + kTaps; ++input) {
    if (input % kStride >= kTaps) continue;  // It lies between the windows.
    const Vector value = Pinned(Load(table[input] + column, count));
    ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) {
      const int tap = input - r * kStride;
      if (tap >= 0 && tap < kTaps) sums[r] = Pinned(hn::MulAdd(value, weights[tap], sums[r]));
    }
  }
  table += kTaps;
}

// As kTaps, it means that the number is only known at run time. The taps then go in pieces that fit the registers.
constexpr int kAnyTaps = 0;

// kSlidingOutputs outputs of a line, for one vector of channels.
template <int kTaps, int kStride>
HWY_INLINE void SlideTile(const Product& product, int64_t taps, const float* const* table, int64_t row, int64_t column,
                          int64_t count) {
  constexpr int kRows = kSlidingOutputs;
  // The product may have only some of the a.depth channels, which start at a.offset in each input.
  const int64_t weights_pitch = (product.a.depth + kLanes - 1) & -kLanes;
  const int64_t channel = product.a.offset + column;
  Vector sums[kRows];
  const Vector bias = product.epilogue.bias == nullptr ? Zeros() : Load(product.epilogue.bias + column);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[r] = bias;
  const float* b = product.b + column;
  for (int64_t line = product.a.taps; line > 0; --line, table += product.a.pitch) {
    const float* const* inputs = table;
    if constexpr (kTaps == kAnyTaps) {
      int64_t left = taps;
      for (; left >= 7; left -= 7) AddSlidingTaps<7, kStride>(sums, inputs, b, weights_pitch, channel, count);
      if ((left & 4) != 0) AddSlidingTaps<4, kStride>(sums, inputs, b, weights_pitch, channel, count);
      if ((left & 2) != 0) AddSlidingTaps<2, kStride>(sums, inputs, b, weights_pitch, channel, count);
      if ((left & 1) != 0) AddSlidingTaps<1, kStride>(sums, inputs, b, weights_pitch, channel, count);
    } else {
      AddSlidingTaps<kTaps, kStride>(sums, inputs, b, weights_pitch, channel, count);
    }
  }
  const int64_t rows = product.rows - row;
  if (product.addend.data != nullptr) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      if (r < rows)
        sums[r] = hn::Add(sums[r], Load(product.addend.data + (row + r) * product.addend.pitch + column, count));
    }
  }
  ActivateAll(sums, product.epilogue, column);
  const int64_t pitch = product.output.pitch;
  float* output = product.output.data + row * pitch + column;
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r, output = Opaque(output + pitch)) {
    if (r < rows) Store(sums[r], output, count);
  }
}

// Prefetches what the tile at `row` will be the first to touch: its outputs, and its part of the last line of the
// input.
template <int kStride>
HWY_INLINE void FetchTile(const Product& product, int64_t row, int64_t column) {
  const float* const* inputs = product.a.table + (product.a.taps - 1) * product.a.pitch + row * kStride;
  const float* output = product.output.data + row * product.output.pitch + column;
  ORTLITE_UNROLL for (int i = 0; i < kSlidingOutputs * kStride; ++i)
      __builtin_prefetch(inputs[i] + product.a.offset + column);
  ORTLITE_UNROLL for (int r = 0; r < kSlidingOutputs; ++r) __builtin_prefetch(output + r * product.output.pitch);
}

template <int kTaps, int kStride>
void SlideDepthwiseBy(const Product& description, int64_t taps) {
  const Product product = description;
  for (int64_t row = 0; row < product.rows; row += kSlidingOutputs) {
    const float* const* table = product.a.table + row * kStride;
    int64_t column = 0;
    const bool fetches = product.fetch_output && row + kSlidingOutputs < product.rows;
    for (; column + kLanes <= product.columns; column += kLanes) {
      if (fetches && column % kMostLanes == 0) FetchTile<kStride>(product, row + kSlidingOutputs, column);
      SlideTile<kTaps, kStride>(product, taps, table, row, column, kLanes);
    }
    if (column < product.columns)
      SlideTile<kTaps, kStride>(product, taps, table, row, column, product.columns - column);
  }
}

template <int kStride>
void SlideDepthwise(const Product& product, int64_t taps) {
  if (taps == 3) return SlideDepthwiseBy<3, kStride>(product, taps);
  if (taps == 5) return SlideDepthwiseBy<5, kStride>(product, taps);
  SlideDepthwiseBy<kAnyTaps, kStride>(product, taps);
}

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
namespace ortlite::cpu {

void AddConvDepthwiseRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
