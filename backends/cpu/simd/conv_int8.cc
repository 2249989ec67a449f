// Convolutions of int8 that are no plain products: depthwise ones, and the transforms of Winograd's method.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/conv_int8.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <int kVectors>
HWY_INLINE void AddTaps(const Product& product, int64_t row, int64_t column, int64_t count) {
  const Gathered& from = product.a;
  IntVector sums[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(Ints());
  const float* b = product.b + column;
  for (int64_t tap = 0; tap < from.taps; ++tap, b += kTileVectors * kLanes) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(from.table[tap * from.pitch + row] + from.offset) + column;
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::Add(sums[v], hn::Mul(LoadUint8(bytes + v * kLanes, count, 0), LoadInts(b + v * kLanes)));
    }
  }
  float* output = product.output.data + row * product.output.pitch + column;
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) StoreInts(sums[v], output + v * kLanes);
}

HWY_NOINLINE void MultiplyDepthwiseFrom(const Product& description, int64_t first_column) {
  const Product product = description;
  for (int64_t row = 0; row < product.rows; ++row) {
    int64_t column = first_column;
    for (; column + 2 * kLanes <= product.columns; column += 2 * kLanes) AddTaps<2>(product, row, column, kLanes);
    for (; column < product.columns; column += kLanes) AddTaps<1>(product, row, column, product.columns - column);
  }
}

void MultiplyDepthwise(const Product& product) { MultiplyDepthwiseFrom(product, 0); }

// Adds the inputs under the taps [kFirst, kEnd) of each line of one window to sums[0], and to those of the following
// windows that hold them too. `entries` is the window's column of the table.
template <int kSize, int kStride, int kFirst, int kEnd, int kWindows>
HWY_INLINE void AddInputs(const float* const* entries, int64_t pitch, int64_t offset,
                          const Vector (&weights)[kSize][kSize], Vector (&sums)[kWindows]) {
  ORTLITE_UNROLL for (int tap = kFirst; tap < kEnd; ++tap) {
    ORTLITE_UNROLL for (int line = 0; line < kSize; ++line) {
      const auto* bytes = reinterpret_cast<const uint8_t*>(entries[(line * kSize + tap) * pitch]) + offset;
      const Vector input = hn::ConvertTo(Floats(), LoadUint8(bytes, kLanes, 0));
      ORTLITE_UNROLL for (int window = 0; window < kWindows; ++window) {
        if (tap >= window * kStride)
          sums[window] = hn::MulAdd(input, weights[line][tap - window * kStride], sums[window]);
      }
    }
  }
}

// It sums in float32, which has a multiply-add on every processor and is exact below 2^24.
template <int kSize, int kStride>
void SlideDepthwise(const Product& description, int64_t first_row, int64_t line_rows) {
  static_assert(kSize * kSize * 255 * 255 < 1 << 24);
  constexpr int kWindows = (kSize + kStride - 1) / kStride;  // That share an input.
  const Product product = description;
  const Gathered& from = product.a;
  int64_t column = 0;
  for (; column + kLanes <= product.columns; column += kLanes) {
    Vector weights[kSize][kSize];
    ORTLITE_UNROLL for (int tap = 0; tap < kSize * kSize; ++tap) {
      weights[tap / kSize][tap % kSize] =
          hn::ConvertTo(Floats(), LoadInts(product.b + tap * kTileVectors * kLanes + column));
    }
    const int64_t offset = 4 * from.offset + column;
    float* output = product.output.data + column;
    for (int64_t row = 0, end = line_rows - first_row; row < product.rows; end += line_rows) {
      Vector sums[kWindows];
      ORTLITE_UNROLL for (Vector& sum : sums) sum = Zeros();
      AddInputs<kSize, kStride, 0, kSize - kStride>(from.table + row, from.pitch, offset, weights, sums);
      for (const int64_t stop = std::min(end, product.rows); row < stop; ++row, output += product.output.pitch) {
        AddInputs<kSize, kStride, kSize - kStride, kSize>(from.table + row, from.pitch, offset, weights, sums);
        StoreInts(Nearest(sums[0]), output);
        ORTLITE_UNROLL for (int window = 1; window < kWindows; ++window) sums[window - 1] = sums[window];
        sums[kWindows - 1] = Zeros();
      }
    }
  }
  if (column < product.columns) MultiplyDepthwiseFrom(description, column);
}

using Words = hn::Repartition<int16_t, Floats>;
using WordVector = hn::Vec<Words>;

HWY_INLINE void TransformLine(WordVector& a, WordVector& b, WordVector& c, WordVector& d) {
  const WordVector sum = hn::Add(b, c);
  a = hn::Sub(a, c);
  d = hn::Sub(b, d);
  c = hn::Sub(c, b);
  b = sum;
}

// A point is a sum of four bytes with signs, far inside int16.
void TransformInputs(const Gathered& description, int64_t tiles, uint8_t flip, const Rows& to) {
  const hn::Rebind<uint8_t, Words> bytes;
  const Gathered from = description;
  const int64_t channels = from.depth;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    auto* points = reinterpret_cast<int16_t*>(to.Row(tile));
    for (int64_t next = 0; next < channels; next += 2 * kLanes) {
      const int64_t channel = std::min(next, channels - 2 * kLanes);  // The last vector may overlap the one before.
      WordVector grid[4][4];
      ORTLITE_UNROLL for (int y = 0; y < 4; ++y) {
        ORTLITE_UNROLL for (int x = 0; x < 4; ++x) {
          const auto* pixel = reinterpret_cast<const uint8_t*>(from.table[(4 * y + x) * from.pitch + tile]);
          grid[y][x] = hn::PromoteTo(Words(), hn::Xor(hn::LoadU(bytes, pixel + channel), hn::Set(bytes, flip)));
        }
        TransformLine(grid[y][0], grid[y][1], grid[y][2], grid[y][3]);
      }
      ORTLITE_UNROLL for (int x = 0; x < 4; ++x) {
        TransformLine(grid[0][x], grid[1][x], grid[2][x], grid[3][x]);
        ORTLITE_UNROLL for (int y = 0; y < 4; ++y)
            hn::StoreU(grid[y][x], Words(), points + (4 * y + x) * channels + channel);
      }
    }
  }
}

HWY_INLINE IntVector FirstOutput(const IntVector (&line)[4]) { return hn::Add(hn::Add(line[0], line[1]), line[2]); }
HWY_INLINE IntVector SecondOutput(const IntVector (&line)[4]) { return hn::Sub(hn::Sub(line[1], line[2]), line[3]); }

void TransformOutputs(const ConstLines& description, int64_t tiles, int64_t columns, const int64_t* places,
                      const Rows& target) {
  const ConstLines from = description;
  const Rows to = target;
  for (int64_t tile = 0; tile < tiles; ++tile, places += kIntegerTileOutputs) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const float* point = from.data + tile * from.line_pitch + column;
      IntVector halves[2][4];
      ORTLITE_UNROLL for (int y = 0; y < 4; ++y) {
        IntVector line[4];
        ORTLITE_UNROLL for (int x = 0; x < 4; ++x, point += from.point_pitch) line[x] = LoadInts(point);
        halves[0][y] = FirstOutput(line);
        halves[1][y] = SecondOutput(line);
      }
      ORTLITE_UNROLL for (int x = 0; x < 2; ++x) {
        StoreInts(hn::ShiftRight<2>(FirstOutput(halves[x])), to.data + places[x] * to.pitch + column);
        StoreInts(hn::ShiftRight<2>(SecondOutput(halves[x])), to.data + places[2 + x] * to.pitch + column);
      }
    }
  }
}

void AddRoutines(IntegerRoutines& routines) {
  routines.multiply_depthwise = MultiplyDepthwise;
  routines.slide_depthwise[3] = {nullptr, SlideDepthwise<3, 1>, SlideDepthwise<3, 2>};
  routines.slide_depthwise[5] = {nullptr, SlideDepthwise<5, 1>, SlideDepthwise<5, 2>};
  routines.transform_inputs = TransformInputs;
  routines.transform_outputs = TransformOutputs;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/integer_routines.h"

namespace ortlite::cpu {

void AddIntegerConvRoutines(Isa isa, IntegerRoutines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
