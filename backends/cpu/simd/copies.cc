// Moving bytes: rows made of pieces, transposes, and stores that bypass the caches.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/copies.cc"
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
  const RowCopy copy = description;
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* to = output + row * output_pitch;
    const std::byte* source = sources[row];
    if (source == nullptr) {
      FillBytes(copy.fill, to, copy.row_bytes);
      continue;
    }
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

HWY_INLINE void TransposeFourByFour(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  const hn::Full128<float> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + from_pitch);
  const auto c = hn::LoadU(four, from + 2 * from_pitch);
  const auto d = hn::LoadU(four, from + 3 * from_pitch);
  const auto low_ac = hn::InterleaveLower(four, a, c);
  const auto low_bd = hn::InterleaveLower(four, b, d);
  const auto high_ac = hn::InterleaveUpper(four, a, c);
  const auto high_bd = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, low_ac, low_bd), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low_ac, low_bd), four, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(four, high_ac, high_bd), four, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(four, high_ac, high_bd), four, to + 3 * to_pitch);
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
  // Two groups of channels are shuffled. The last vector may overlap the one before it.
  if (rows == 2 && to_pitch == 2 && columns >= kLanes) {
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t column = std::min(next, columns - kLanes);
      hn::StoreInterleaved2(Load(from + column), Load(from + from_pitch + column), Floats(), to + 2 * column);
    }
    return;
  }
  constexpr int64_t kBand = 16;  // Rows that fill one cache line of the output.
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t band = 0; band < whole_rows; band += kBand) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      for (int64_t row = band; row < std::min(band + kBand, whole_rows); row += 4) {
        TransposeFourByFour(from + row * from_pitch + column, from_pitch, to + column * to_pitch + row, to_pitch);
      }
    }
  }
  for (int64_t row = whole_rows; row < rows; ++row) {
    for (int64_t column = 0; column < whole_columns; ++column)
      std::memcpy(to + column * to_pitch + row, from + row * from_pitch + column, 4);
  }
  for (int64_t column = whole_columns; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + column * to_pitch + row, from + row * from_pitch + column, 4);
  }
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
