// Moving bytes: rows made of pieces, transposes, and stores that bypass the caches.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/copy.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <hwy/cache_control.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
constexpr int64_t kVectorBytes = kLanes * sizeof(float);

HWY_INLINE hn::Vec<Bytes> LoadBytes(const std::byte* from) {
  return hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from));
}
HWY_INLINE void StoreBytes(hn::Vec<Bytes> value, std::byte* to) {
  hn::StoreU(value, Bytes(), reinterpret_cast<uint8_t*>(to));
}

// From kBytes to twice as many, as two copies that may overlap.
template <int64_t kBytes>
HWY_INLINE void CopyShort(const std::byte* from, std::byte* to, int64_t bytes) {
  if (bytes >= kBytes) {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  } else if constexpr (kBytes > 1) {
    CopyShort<kBytes / 2>(from, to, bytes);
  }
}

HWY_INLINE void CopyBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  if (bytes < kVectorBytes) return CopyShort<kVectorBytes / 2>(from, to, bytes);
  // From about here on, the C library wins, since it lets the processor write lines without reading them.
  if (bytes >= 16 << 10) return static_cast<void>(std::memcpy(to, from, bytes));
  for (int64_t i = 0; i < bytes - kVectorBytes; i += kVectorBytes) StoreBytes(LoadBytes(from + i), to + i);
  StoreBytes(LoadBytes(from + bytes - kVectorBytes), to + bytes - kVectorBytes);
}

HWY_INLINE void FillBytes(const std::byte* pattern, std::byte* to, int64_t bytes) {
  if (bytes < kVectorBytes) return CopyShort<kVectorBytes / 2>(pattern, to, bytes);
  const auto value = LoadBytes(pattern);
  for (int64_t i = 0; i < bytes - kVectorBytes; i += kVectorBytes) StoreBytes(value, to + i);
  StoreBytes(value, to + bytes - kVectorBytes);
}

template <typename T>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> Reversed(hn::Vec<hn::ScalableTag<T>> value) {
  const hn::ScalableTag<T> tag;
  if constexpr (sizeof(T) >= 4) {
    return hn::Reverse(tag, value);
  } else {
    // Reverses the words, and then the elements within each.
    const hn::ScalableTag<uint32_t> words;
    auto swapped = hn::RotateRight<16>(hn::Reverse(words, hn::BitCast(words, value)));
    if constexpr (sizeof(T) == 1) {
      const hn::ScalableTag<uint16_t> halves;
      const auto pairs = hn::BitCast(halves, swapped);
      swapped = hn::BitCast(words, hn::Or(hn::ShiftLeft<8>(pairs), hn::ShiftRight<8>(pairs)));
    }
    return hn::BitCast(tag, swapped);
  }
}

// Steps of -1, 0 and 2 elements are vectorized.
template <typename T>
HWY_INLINE void CopyElements(const std::byte* from, int64_t step, std::byte* to, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kCount = kVectorBytes / kSize;
  int64_t i = 0;
  if (count >= kCount) {
    if (step == -kSize) {
      for (; i + kCount <= count; i += kCount) {
        const auto values = hn::BitCast(tag, LoadBytes(from - (i + kCount - 1) * kSize));
        StoreBytes(hn::BitCast(Bytes(), Reversed<T>(values)), to + i * kSize);
      }
    } else if (step == 2 * kSize) {
      // A load reaches one element past the last that it uses, so one must be left over.
      for (; i + kCount < count; i += kCount) {
        const auto low = hn::BitCast(tag, LoadBytes(from + i * step));
        const auto high = hn::BitCast(tag, LoadBytes(from + i * step + kVectorBytes));
        StoreBytes(hn::BitCast(Bytes(), hn::ConcatEven(tag, high, low)), to + i * kSize);
      }
    } else if (step == 0) {
      T value;
      std::memcpy(&value, from, kSize);
      for (; i + kCount <= count; i += kCount) StoreBytes(hn::BitCast(Bytes(), hn::Set(tag, value)), to + i * kSize);
    }
  }
  for (; i < count; ++i) std::memcpy(to + i * kSize, from + i * step, kSize);
}

template <typename T>
HWY_NOINLINE void CopyRowsOf(const RowCopy& description, const std::byte* const* sources, int64_t rows,
                             std::byte* output, int64_t output_pitch) {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kRowsAhead = 16;
  const RowCopy copy = description;
  // The processor does not follow runs of a few lines with gaps between them, as the heads of a token are.
  const bool prefetches = copy.piece_count == 1 && copy.pieces[0].step == copy.unit_bytes &&
                          copy.row_bytes > kLineBytes && copy.row_bytes <= 8 * kLineBytes && rows > 1 &&
                          sources[0] != nullptr && sources[1] != nullptr && sources[1] - sources[0] > copy.row_bytes;
  const int64_t ahead = prefetches ? copy.pieces[0].source + kRowsAhead * (sources[1] - sources[0]) : 0;
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* to = output + row * output_pitch;
    const std::byte* source = sources[row];
    if (source == nullptr) {
      FillBytes(copy.fill, to, copy.row_bytes);
      continue;
    }
    for (int64_t byte = 0; prefetches && byte < copy.row_bytes; byte += kLineBytes)
      __builtin_prefetch(source + ahead + byte);
    for (int64_t index = 0; index < copy.piece_count; ++index) {
      const RowPiece piece = copy.pieces[index];
      const int64_t bytes = piece.units * copy.unit_bytes;
      if (IsFill(piece.source)) {
        FillBytes(copy.fill, to, bytes);
      } else if (piece.step == copy.unit_bytes) {
        CopyBytes(source + piece.source, to, bytes);
      } else if constexpr (!std::is_void_v<T>) {
        CopyElements<T>(source + piece.source, piece.step, to, piece.units);
      } else {
        for (int64_t unit = 0; unit < piece.units; ++unit) {
          CopyBytes(source + piece.source + unit * piece.step, to + unit * copy.unit_bytes, copy.unit_bytes);
        }
      }
      to += bytes;
    }
  }
}

void CopyRows(const RowCopy& copy, const std::byte* const* sources, int64_t rows, std::byte* output,
              int64_t output_pitch) {
  if (copy.unit_bytes == 1) return CopyRowsOf<uint8_t>(copy, sources, rows, output, output_pitch);
  if (copy.unit_bytes == 2) return CopyRowsOf<uint16_t>(copy, sources, rows, output, output_pitch);
  if (copy.unit_bytes == 4) return CopyRowsOf<uint32_t>(copy, sources, rows, output, output_pitch);
  if (copy.unit_bytes == 8) return CopyRowsOf<uint64_t>(copy, sources, rows, output, output_pitch);
  CopyRowsOf<void>(copy, sources, rows, output, output_pitch);
}

template <int kSize>
HWY_INLINE void TransposeSquare(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  const hn::CappedTag<float, kSize> tag;
  hn::Vec<decltype(tag)> lines[kSize];
  ORTLITE_UNROLL for (int i = 0; i < kSize; ++i, from = Opaque(from + from_pitch)) lines[i] = hn::LoadU(tag, from);
  // Each round moves one bit of an element's line into its lane, and one the other way. Sixteen lanes can be picked at
  // will; fewer only within each four, or by halves.
  ORTLITE_UNROLL for (int round = 1; round < kSize; round *= 2) {
    hn::Vec<decltype(tag)> next[kSize];
    ORTLITE_UNROLL for (int i = 0; i < kSize / 2; ++i) {
      if constexpr (kSize == 16) {
        next[i] = hn::ConcatEven(tag, lines[2 * i + 1], lines[2 * i]);
        next[i + kSize / 2] = hn::ConcatOdd(tag, lines[2 * i + 1], lines[2 * i]);
      } else if (round < 4) {
        const int line = i / 2 * 4 + i % 2;
        next[2 * i] = hn::InterleaveLower(tag, lines[line], lines[line + 2]);
        next[2 * i + 1] = hn::InterleaveUpper(tag, lines[line], lines[line + 2]);
      } else {
        next[i] = hn::ConcatLowerLower(tag, lines[i + kSize / 2], lines[i]);
        next[i + kSize / 2] = hn::ConcatUpperUpper(tag, lines[i + kSize / 2], lines[i]);
      }
    }
    ORTLITE_UNROLL for (int i = 0; i < kSize; ++i) lines[i] = next[i];
  }
  ORTLITE_UNROLL for (int i = 0; i < kSize; ++i, to = Opaque(to + to_pitch)) hn::StoreU(lines[i], tag, to);
}

// In the largest squares that fit. The last of each side may overlap the one before it.
template <int kSize = kLanes>
void TransposeSquares(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                      int64_t columns) {
  if constexpr (kSize < 4) {
    const bool wide = rows < columns;
    for (int64_t outer = 0; outer < std::min(rows, columns); ++outer) {
      for (int64_t inner = 0; inner < std::max(rows, columns); ++inner) {
        const int64_t row = wide ? outer : inner;
        const int64_t column = wide ? inner : outer;
        std::memcpy(to + column * to_pitch + row, from + row * from_pitch + column, sizeof(float));
      }
    }
  } else {
    // Half-written cache lines that compete for one set push each other out, so there had better be few.
    const bool competes = kSize == 8 && to_pitch % 256 == 0;
    if (std::min(rows, columns) < kSize || competes)
      return TransposeSquares<kSize / 2>(from, from_pitch, to, to_pitch, rows, columns);
    constexpr int64_t kBand = 16;  // Rows that fill one cache line of the output.
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t next_column = 0; next_column < columns; next_column += kSize) {
        const int64_t column = std::min(next_column, columns - kSize);
        for (int64_t next_row = band; next_row < std::min(band + kBand, rows); next_row += kSize) {
          const int64_t row = std::min(next_row, rows - kSize);
          TransposeSquare<kSize>(from + row * from_pitch + column, from_pitch, to + column * to_pitch + row, to_pitch);
        }
      }
    }
  }
}

void Transpose(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows, int64_t columns) {
  // The three colours of a picture, from planes to pixels or back.
  for (; rows == 3 && to_pitch == 3 && columns >= kLanes; columns -= kLanes, from += kLanes, to += 3 * kLanes) {
    hn::StoreInterleaved3(Load(from), Load(from + from_pitch), Load(from + 2 * from_pitch), Floats(), to);
  }
  for (; columns == 3 && from_pitch == 3 && rows >= kLanes; rows -= kLanes, from += 3 * kLanes, to += kLanes) {
    Vector planes[3];
    hn::LoadInterleaved3(Floats(), from, planes[0], planes[1], planes[2]);
    ORTLITE_UNROLL for (int plane = 0; plane < 3; ++plane) Store(planes[plane], to + plane * to_pitch);
  }
  // The even and the odd elements part, as in SpaceToDepth.
  for (; columns == 2 && from_pitch == 2 && rows >= kLanes; rows -= kLanes, from += 2 * kLanes, to += kLanes) {
    Store(hn::ConcatEven(Floats(), Load(from + kLanes), Load(from)), to);
    Store(hn::ConcatOdd(Floats(), Load(from + kLanes), Load(from)), to + to_pitch);
  }
  // Two groups of channels are shuffled. The last vector may overlap the one before it.
  if (rows == 2 && to_pitch == 2 && columns >= kLanes) {
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t column = std::min(next, columns - kLanes);
      hn::StoreInterleaved2(Load(from + column), Load(from + from_pitch + column), Floats(), to + 2 * column);
    }
    return;
  }
  TransposeSquares(from, from_pitch, to, to_pitch, rows, columns);
}

void StreamLines(const std::byte* from, std::byte* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kVectorBytes)
    hn::Stream(LoadBytes(from + i), Bytes(), reinterpret_cast<uint8_t*>(to + i));
}

void FinishStreaming() { hwy::FlushStream(); }

void AddRoutines(Routines& routines) {
  routines.copy_rows = CopyRows;
  routines.transpose = Transpose;
  routines.stream_lines = StreamLines;
  routines.finish_streaming = FinishStreaming;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddCopyRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
