// Shuffles and transposes in vectors of 16 bytes, within which every target can pick bytes at will.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/shuffle.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/shuffle.h"
#include "backends/cpu/simd/vector-inl.h"
#include "core/tensor/units.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using Block = hn::Full128<uint8_t>;

HWY_INLINE hn::Vec<Block> LoadBlock(const std::byte* from) {
  return hn::LoadU(Block(), reinterpret_cast<const uint8_t*>(from));
}
HWY_INLINE void StoreBlock(hn::Vec<Block> value, std::byte* to) {
  hn::StoreU(value, Block(), reinterpret_cast<uint8_t*>(to));
}

template <int kWindows>
void ShuffleWindows(const ShuffleBlock& block, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                    int64_t count) {
  const std::byte* starts[kWindows];
  hn::Vec<Block> picks[kWindows];
  ORTLITE_UNROLL for (int window = 0; window < kWindows; ++window) {
    starts[window] = from + block.starts[window];
    picks[window] = hn::LoadU(Block(), block.picks[window].data());
  }
#pragma GCC unroll 2
  for (int64_t index = 0; index < count; ++index) {
    auto bytes = hn::Zero(Block());
    ORTLITE_UNROLL for (int window = 0; window < kWindows; ++window) {
      bytes = hn::Or(bytes, hn::TableLookupBytesOr0(LoadBlock(starts[window] + index * from_step), picks[window]));
    }
    StoreBlock(bytes, to + index * to_step);
  }
}

void Shuffle(const ShuffleBlock& block, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
             int64_t count) {
  constexpr std::array kByWindows = {ShuffleWindows<1>, ShuffleWindows<2>, ShuffleWindows<3>, ShuffleWindows<4>};
  kByWindows[block.windows - 1](block, from, from_step, to, to_step, count);
}

// Each round interleaves the upper half of the lines with the lower, which moves one bit of an element's line into its
// lane, and one the other way.
template <typename Unit>
HWY_INLINE void TransposeSquare(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch) {
  constexpr int kSide = ShuffleBlock::kBytes / sizeof(Unit);
  const hn::Full128<Unit> tag;
  hn::Vec<decltype(tag)> lines[kSide];
  ORTLITE_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = hn::BitCast(tag, LoadBlock(from + i * from_pitch));
  ORTLITE_UNROLL for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<decltype(tag)> next[kSide];
    ORTLITE_UNROLL for (int i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kSide / 2]);
    }
    ORTLITE_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = next[i];
  }
  ORTLITE_UNROLL for (int i = 0; i < kSide; ++i) StoreBlock(hn::BitCast(Block(), lines[i]), to + i * to_pitch);
}

// The last square of each side may overlap the one before it.
template <typename Unit>
void TransposeUnits(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                    int64_t columns) {
  constexpr int64_t kUnit = sizeof(Unit);
  constexpr int64_t kSide = ShuffleBlock::kBytes / kUnit;
  if (std::min(rows, columns) < kSide) {
    for (int64_t column = 0; column < columns; ++column)
      CopyUnits(from + column * kUnit, from_pitch, to + column * to_pitch, kUnit, rows, kUnit);
    return;
  }
  for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
    const int64_t column = std::min(next_column, columns - kSide);
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t row = std::min(next_row, rows - kSide);
      TransposeSquare<Unit>(from + row * from_pitch + column * kUnit, from_pitch, to + column * to_pitch + row * kUnit,
                            to_pitch);
    }
  }
}

void Transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
               int64_t columns, int64_t unit_bytes) {
  if (unit_bytes == 1) return TransposeUnits<uint8_t>(from, from_pitch, to, to_pitch, rows, columns);
  if (unit_bytes == 2) return TransposeUnits<uint16_t>(from, from_pitch, to, to_pitch, rows, columns);
  if (unit_bytes == 4) return TransposeUnits<uint32_t>(from, from_pitch, to, to_pitch, rows, columns);
  TransposeUnits<uint64_t>(from, from_pitch, to, to_pitch, rows, columns);
}

constexpr ShuffleRoutines kRoutines = {Shuffle, Transpose};

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

const ShuffleRoutines& ShuffleRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, kRoutines); }

}  // namespace ortlite::cpu
#endif
