#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dequantize.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/dequantize.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using Ints = hn::RebindToSigned<Floats>;
using Uint8s = hn::Rebind<uint8_t, Floats>;

constexpr uint64_t kPanelColumns = kTileVectors * kLanes;

template <class Tag>
HWY_INLINE hn::Vec<Uint8s> FirstLanes(Tag /*tag*/, hn::Vec<Tag> bytes) {
  if constexpr (hn::MaxLanes(Tag()) == kLanes) {
    return bytes;
  } else {
    return FirstLanes(hn::Half<Tag>(), hn::LowerHalf(hn::Half<Tag>(), bytes));
  }
}

// A vector of codes, each ^ flip. Flipping the sign bit of signed codes moves them all up by the same amount.
template <int kBits>
HWY_INLINE Vector LoadCodes(const uint8_t* from, uint8_t flip) {
  auto codes = hn::Zero(Uint8s());
  if constexpr (kBits == 8) {
    codes = hn::LoadU(Uint8s(), from);
  } else {
    const hn::Full128<uint8_t> block;
    uint64_t word = 0;
    std::memcpy(&word, from, kLanes / 2);
    const auto pairs = hn::BitCast(block, hn::Set(hn::Full128<uint64_t>(), word));
    codes = FirstLanes(block, hn::InterleaveLower(block, hn::And(pairs, hn::Set(block, 15)), hn::ShiftRight<4>(pairs)));
  }
  return hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), hn::Xor(codes, hn::Set(Uint8s(), flip))));
}

// A vector of the codes from `index` on, of which only `count` may be read.
template <int kBits>
HWY_INLINE Vector LoadCodes(const uint8_t* codes, uint64_t index, int64_t count, uint8_t flip) {
  const uint8_t* from = codes + index / (8 / kBits);
  if (HWY_LIKELY(count >= kLanes)) return LoadCodes<kBits>(from, flip);
  uint8_t last[kLanes] = {};
  std::memcpy(last, from, count * kBits / 8);
  return LoadCodes<kBits>(last, flip);
}

// The level of each code. A permutation reaches one vector of the levels.
HWY_INLINE Vector LevelsOf(Vector codes, const QuantizedMatrix& matrix) {
  const auto lanes = hn::IndicesFromVec(Floats(), hn::And(hn::ConvertTo(Ints(), codes), hn::Set(Ints(), kLanes - 1)));
  Vector levels = hn::TableLookupLanes(hn::LoadU(Floats(), matrix.levels), lanes);
  for (int first = kLanes; first < 16; first += kLanes) {
    const Vector later = hn::TableLookupLanes(hn::LoadU(Floats(), matrix.levels + first), lanes);
    levels = hn::IfThenElse(hn::Ge(codes, Splat(static_cast<float>(first))), later, levels);
  }
  return matrix.high_first ? hn::Reverse2(Floats(), levels) : levels;
}

// To nearest even. Beside 1.5 * 2^13 times the value's power of two, a float32 has just the bits that float16 keeps.
HWY_INLINE Vector RoundedToFloat16(Vector value) {
  const Vector power = hn::And(value, Splat(kInfinity));
  const Vector shift = hn::Mul(hn::Min(hn::Max(power, Splat(0x1p-14F)), Splat(0x1p16F)), Splat(0x1.8p13F));
  const Vector rounded = hn::Sub(hn::Add(value, shift), shift);
  return hn::IfThenElse(hn::Gt(hn::Abs(rounded), Splat(65504)), hn::Mul(rounded, Splat(kInfinity)), rounded);
}

template <int kBits, bool kToFloat16, bool kByLevels = false>
void DequantizeAs(const QuantizedMatrix& description, Range rows, Range columns, const FloatTile& tile) {
  const QuantizedMatrix matrix = description;
  const FloatTile to = tile;
  const uint8_t flip = matrix.is_signed ? 1 << (kBits - 1) : 0;
  const int64_t tile_bytes = columns.size() * kBits / 8;
  const int64_t first_group = columns.begin / matrix.group_columns;
  int64_t row_group = rows.begin / matrix.group_rows;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (row == (row_group + 1) * matrix.group_rows) ++row_group;
    const uint8_t* codes = matrix.codes + row * matrix.columns / (8 / kBits);
    // The next tile lies to the right, and the processor does not follow so many rows by itself.
    for (int64_t byte = 0; byte < tile_bytes; byte += 64) __builtin_prefetch(codes + columns.end * kBits / 8 + byte);
    float* line = to.data + (row - rows.begin) * to.pitch;
    const auto put = [&](int64_t column, Vector zero, Vector scale) HWY_ATTR __attribute__((always_inline)) {
      const Vector numbers = LoadCodes<kBits>(codes, column, columns.end - column, flip);
      const Vector value = hn::Mul(kByLevels ? LevelsOf(numbers, matrix) : hn::Sub(numbers, zero), scale);
      const auto place = static_cast<uint64_t>(column - columns.begin);
      Store(kToFloat16 ? RoundedToFloat16(value) : value,
            line + place / kPanelColumns * to.panel_pitch + place % kPanelColumns);
    };
    const int64_t groups = row_group * matrix.group_pitch;
    if (matrix.group_columns == 1) {
      for (int64_t column = columns.begin; column < columns.end; column += kLanes) {
        const int64_t left = columns.end - column;
        put(column,
            matrix.zero_points == nullptr ? Splat(flip)
                                          : LoadCodes<kBits>(matrix.zero_points, groups + column, left, flip),
            Load(matrix.scales + groups + column, left));
      }
      continue;
    }
    for (int64_t column = columns.begin, group = first_group; column < columns.end; ++group) {
      const int64_t bit = (groups + group) * kBits;
      const int code =
          matrix.zero_points == nullptr ? 0 : matrix.zero_points[bit >> 3] >> (bit & 7) & ((1 << kBits) - 1);
      const Vector zero = Splat(static_cast<float>(code ^ flip));
      const Vector scale = Splat(matrix.scales[groups + group]);
      const int64_t end = std::min((group + 1) * matrix.group_columns, columns.end);
      for (; column < end; column += kLanes) put(column, zero, scale);
    }
  }
}

void Dequantize(const QuantizedMatrix& matrix, Range rows, Range columns, const FloatTile& to) {
  if (matrix.levels != nullptr) return DequantizeAs<4, false, true>(matrix, rows, columns, to);
  if (matrix.rounds_to_float16) {
    return (matrix.bits == 8 ? DequantizeAs<8, true> : DequantizeAs<4, true>)(matrix, rows, columns, to);
  }
  (matrix.bits == 8 ? DequantizeAs<8, false> : DequantizeAs<4, false>)(matrix, rows, columns, to);
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/dequantize.h"

namespace ortlite::cpu {

DequantizeTile* DequantizeTileFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Dequantize); }

}  // namespace ortlite::cpu
#endif
