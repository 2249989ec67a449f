// Pools and Col2Im on planar data.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window_lines.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/vector-inl.h"
#include "backends/cpu/simd/window_lines.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <bool kMax>
HWY_INLINE Vector Combined(Vector a, Vector b) {
  return kMax ? Larger(a, b) : hn::Add(a, b);
}

// kVectors of columns, each with `count` lanes.
template <bool kMax, int kVectors>
HWY_INLINE void CombineLines(const PooledLine& line, int64_t column, int64_t count) {
  Vector results[kVectors];
  const float* first = line.input + column;
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) results[v] = Load(first + v * kLanes, count);
  for (int64_t plane = 0; plane < line.planes; ++plane) {
    for (int64_t row = plane == 0 ? 1 : 0; row < line.rows; ++row) {
      const float* from = first + plane * line.plane_pitch + row * line.row_pitch;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        results[v] = Combined<kMax>(results[v], Load(from + v * kLanes, count));
      }
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    Store(FirstOr(results[v], count, Splat(kMax ? -kInfinity : 0)), line.padded + line.lead + column + v * kLanes);
  }
}

// A kStride of 0 stands for any.
template <int kStride>
HWY_INLINE Vector LoadStrided(const float* from, int64_t stride) {
  const hn::RebindToSigned<Floats> offsets;
  if constexpr (kStride == 1) return Load(from);
  if constexpr (kStride == 2) return hn::ConcatEven(Floats(), Load(from + kLanes), Load(from));
  return hn::GatherIndex(Floats(), from, hn::Mul(hn::Iota(offsets, 0), hn::Set(offsets, static_cast<int32_t>(stride))));
}

template <bool kMax, int kStride>
HWY_INLINE void CombineAlong(const PooledLine& line) {
  for (int64_t first = 0; first < line.outputs; first += kLanes) {
    const float* from = line.padded + first * line.stride;
    Vector result = LoadStrided<kStride>(from, line.stride);
    for (int64_t tap = 1; tap < line.taps; ++tap)
      result = Combined<kMax>(result, LoadStrided<kStride>(from + tap * line.dilation, line.stride));
    if (!kMax && line.counts != nullptr)
      result = hn::Div(result, hn::Mul(Load(line.counts + first), Splat(line.outer_count)));
    Store(result, line.output + first, line.outputs - first);
  }
}

template <bool kMax>
void PoolLine(const PooledLine& description) {
  const PooledLine line = description;
  int64_t column = 0;
  for (; column + 4 * kLanes <= line.inputs; column += 4 * kLanes) CombineLines<kMax, 4>(line, column, kLanes);
  for (; column < line.inputs; column += kLanes) CombineLines<kMax, 1>(line, column, line.inputs - column);
  if (line.stride == 1) return CombineAlong<kMax, 1>(line);
  line.stride == 2 ? CombineAlong<kMax, 2>(line) : CombineAlong<kMax, 0>(line);
}

void AddRows(const ConstRows& from, const Rows& to, int64_t step, int64_t rows, int64_t columns) {
  const float* terms = from.data;
  float* sums = to.data;
  for (int64_t row = 0, from_pitch = from.pitch, to_pitch = to.pitch; row < rows; ++row) {
    const float* term = terms + row * from_pitch;
    float* sum = sums + row * to_pitch;
    if (step != 1 || columns < kLanes) {
      for (int64_t i = 0; i < columns; ++i) sum[i * step] += term[i];
      continue;
    }
    // The last vector may overlap the one before it, so it is added up first.
    const Vector last = hn::Add(Load(sum + columns - kLanes), Load(term + columns - kLanes));
    for (int64_t i = 0; i < columns - kLanes; i += kLanes) Store(hn::Add(Load(sum + i), Load(term + i)), sum + i);
    Store(last, sum + columns - kLanes);
  }
}

constexpr WindowRoutines kRoutines = {PoolLine<true>, PoolLine<false>, AddRows};

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

const WindowRoutines& WindowRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, kRoutines); }

}  // namespace ortlite::cpu
#endif
