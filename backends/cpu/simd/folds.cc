#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/folds.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <type_traits>

#include "backends/cpu/simd/folds.h"
#include "backends/cpu/simd/pack-inl.h"
#include "core/tensor/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// Each operation takes single elements and vectors alike. It combines values that are Turned, and a second turn gives
// the result.
template <typename T, typename Wide, bool kMultiplies>
struct Arithmetic {
  using Lane = T;
  using Total = Wide;
  static constexpr T kNeutral = kMultiplies ? 1 : 0;

  HWY_INLINE Arithmetic(Fold /*fold*/, DType /*dtype*/) {}

  template <typename V>
  HWY_INLINE V Turned(V value) const {
    return value;
  }
  template <typename V>
  static HWY_INLINE V Combine(V a, V b) {
    return kMultiplies ? a * b : a + b;
  }
};
template <typename T, typename Wide = T>
using Adding = Arithmetic<T, Wide, false>;
template <typename T, typename Wide = T>
using Multiplying = Arithmetic<T, Wide, true>;

// The maximum of signed numbers serves for all four: a minimum is that of the negations or complements, and unsigned
// integers compare as signed ones once their top bit is flipped.
template <typename T>
class Extreme {
 public:
  using Lane = T;
  using Total = T;
  static constexpr bool kReal = std::is_floating_point_v<T>;
  static constexpr T kNeutral = kReal ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::lowest();

  HWY_INLINE Extreme(Fold fold, DType dtype) : turn_(fold == Fold::kMin ? -1 : (kReal ? 1 : 0)) {
    if constexpr (!kReal) turn_ ^= kSignedTypes.Has(dtype) ? 0 : kNeutral;
  }

  template <typename V>
  HWY_INLINE V Turned(V value) const {
    if constexpr (kReal) {
      return value * turn_;
    } else {
      return static_cast<V>(value ^ turn_);
    }
  }
  template <typename V>
  static HWY_INLINE V Combine(V a, V b) {
    const V larger = b > a ? b : a;
    if constexpr (kReal) return b == b ? larger : b;  // NOLINT(misc-redundant-expression): false for NaN.
    return larger;
  }
  // `won` if the value beats the best, and else `lost`.
  template <typename V, typename Result>
  static HWY_INLINE Result Choose(V value, V best, Result won, Result lost) {
    const Result plain = value <= best ? lost : won;
    if constexpr (kReal) return best == best ? plain : lost;  // NOLINT(misc-redundant-expression): false for NaN.
    return plain;
  }

 private:
  T turn_;
};

// Combines the lanes of a vector.
template <typename Op, int64_t kCount>
HWY_INLINE typename Op::Lane Across(Pack<typename Op::Lane, kCount> lanes) {
  using T = typename Op::Lane;
  if constexpr (sizeof(lanes) > 16) {
    Pack<T, kCount / 2> halves[2];
    std::memcpy(halves, &lanes, sizeof(lanes));
    return Across<Op, kCount / 2>(Op::Combine(halves[0], halves[1]));
  } else {
    T total = lanes[0];
    for (int lane = 1; lane < kCount; ++lane) total = Op::template Combine<T>(total, lanes[lane]);
    return total;
  }
}

// The result is still Turned.
template <typename Op, typename T>
HWY_NOINLINE T FoldRun(Op op, const T* input, int64_t count) {
  constexpr int64_t kStep = kLanesOf<T>;
  T total = Op::kNeutral;
  int64_t at = 0;
  if (count >= kStep) {
    Pack<T> parts[4];
    ORTLITE_UNROLL for (auto& part : parts) part = Repeated(Op::kNeutral);
    for (; at + 4 * kStep <= count; at += 4 * kStep) {
      ORTLITE_UNROLL for (int p = 0; p < 4; ++p) {
        parts[p] = Op::Combine(parts[p], op.Turned(LoadAs<Pack<T>>(input + at + p * kStep)));
      }
    }
    for (; at + kStep <= count; at += kStep) parts[0] = Op::Combine(parts[0], op.Turned(LoadAs<Pack<T>>(input + at)));
    total = Across<Op, kStep>(Op::Combine(Op::Combine(parts[0], parts[1]), Op::Combine(parts[2], parts[3])));
  }
  for (; at < count; ++at) total = Op::Combine(total, op.Turned(LoadAs<T>(input + at)));
  return total;
}

template <typename Op, typename Total>
HWY_INLINE void Merge(Op op, Total turned, Total* total) {
  StoreAt(op.Turned(Op::Combine(op.Turned(LoadAs<Total>(total)), turned)), total);
}

template <int kVectors, typename Op, typename T, typename Total>
HWY_INLINE void FoldVectors(Op op, const T* input, int64_t rows, int64_t pitch, Total* totals) {
  constexpr int64_t kStep = kLanesOf<T>;
  Pack<T> parts[kVectors];
  ORTLITE_UNROLL for (auto& part : parts) part = Repeated(Op::kNeutral);
  for (int64_t row = 0; row < rows; ++row) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      parts[v] = Op::Combine(parts[v], op.Turned(LoadAs<Pack<T>>(input + row * pitch + v * kStep)));
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    if constexpr (std::is_same_v<T, Total>) {
      StoreAt(op.Turned(Op::Combine(op.Turned(LoadAs<Pack<T>>(totals + v * kStep)), parts[v])), totals + v * kStep);
    } else {
      T lanes[kStep];
      StoreAt(parts[v], lanes);
      ORTLITE_UNROLL for (int half = 0; half < 2; ++half) {
        Total* to = totals + v * kStep + half * kStep / 2;
        StoreAt(LoadAs<Pack<Total>>(to) + LoadAsWide<Total>(lanes + half * kStep / 2), to);
      }
    }
  }
}

// In bands of rows, which keeps the streams from memory few and the float32 sums short.
template <typename Op, typename T, typename Total>
HWY_NOINLINE void FoldColumns(Op op, const T* input, int64_t rows, int64_t pitch, int64_t columns, Total* totals) {
  constexpr int64_t kStep = kLanesOf<T>;
  constexpr int64_t kBand = 16;
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t band = std::min(kBand, rows - first);
    const T* from = input + first * pitch;
    int64_t at = 0;
    for (; at + 4 * kStep <= columns; at += 4 * kStep) FoldVectors<4>(op, from + at, band, pitch, totals + at);
    for (; at + kStep <= columns; at += kStep) FoldVectors<1>(op, from + at, band, pitch, totals + at);
    for (; at < columns; ++at) {
      T part = Op::kNeutral;
      for (int64_t row = 0; row < band; ++row) part = Op::Combine(part, op.Turned(LoadAs<T>(from + row * pitch + at)));
      Merge<Op, Total>(op, part, totals + at);
    }
  }
}

template <typename Op>
void FoldAll(const FoldCall& call, Fold fold, DType dtype) {
  using T = typename Op::Lane;
  using Total = typename Op::Total;
  constexpr int64_t kStep = kLanesOf<T>;
  constexpr int64_t kNarrow = 64;
  const Op op(fold, dtype);
  const Total neutral = op.Turned(Op::kNeutral);
  const int64_t rows = call.rows;
  const int64_t columns = call.columns;
  const auto* input = static_cast<const T*>(call.input);
  auto* totals = static_cast<Total*>(call.totals);
  if (call.fresh) {
    const int64_t count = call.slabs * columns;
    int64_t at = 0;
    for (; at + kLanesOf<Total> <= count; at += kLanesOf<Total>) StoreAt(Repeated(neutral), totals + at);
    for (; at < count; ++at) StoreAt(neutral, totals + at);
  }
  for (int64_t slab = 0; slab < call.slabs; ++slab, input += rows * call.pitch, totals += columns) {
    if (call.pitch == 1) {
      const int64_t run = std::is_same_v<T, Total> ? rows : kChunk;
      for (int64_t at = 0; at < rows; at += run)
        Merge<Op, Total>(op, FoldRun(op, input + at, std::min(run, rows - at)), totals);
      continue;
    }
    int64_t done = 0;
    // As many narrow rows as a vector has lanes make one row of whole vectors.
    if (call.pitch == columns && columns < kNarrow && columns % kStep != 0 && rows >= 4 * kStep) {
      Total wide[kNarrow * kStep];
      std::fill_n(wide, columns * kStep, neutral);
      FoldColumns(op, input, rows / kStep, columns * kStep, columns * kStep, wide);
      for (int64_t row = 0; row < kStep; ++row) {
        for (int64_t at = 0; at < columns; ++at) Merge(op, op.Turned(wide[row * columns + at]), totals + at);
      }
      done = rows / kStep * kStep;
    }
    FoldColumns(op, input + done * call.pitch, rows - done, call.pitch, columns, totals);
  }
}

// Finds the best piece by its extreme, and then the best element in that.
template <typename T>
int64_t Find(const void* data, int64_t count, bool last, Fold fold, DType dtype) {
  const Extreme<T> op(fold, dtype);
  const auto* row = static_cast<const T*>(data);
  int64_t first = 0;
  for (const int64_t piece : {int64_t{2048}, int64_t{128}, int64_t{1}}) {
    if (count <= piece) continue;
    T best = Extreme<T>::kNeutral;
    int64_t winner = 0;
    for (int64_t at = 0; at < count; at += piece) {
      const T value = piece == 1 ? op.Turned(LoadAs<T>(row + first + at))
                                 : FoldRun(op, row + first + at, std::min(piece, count - at));
      winner = last ? Extreme<T>::Choose(best, value, winner, at) : Extreme<T>::Choose(value, best, at, winner);
      best = Extreme<T>::Combine(best, value);
    }
    first += winner;
    count = std::min(piece, count - winner);
  }
  return first;
}

// For the columns from `at` on that fill one V.
template <typename V, typename Places, typename T>
HWY_INLINE void SearchLanes(Extreme<T> op, const ColumnSearch& search, Range rows, int64_t at) {
  using Place = hwy::MakeSigned<T>;
  T* kept_best = static_cast<T*>(search.best) + at;
  Place* kept_places = static_cast<Place*>(search.places) + at;
  const T* input = static_cast<const T*>(search.input) + at;
  V best = rows.begin == 0 ? op.Turned(LoadAs<V>(input)) : LoadAs<V>(kept_best);
  Places places = rows.begin == 0 ? Places{} : LoadAs<Places>(kept_places);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const V value = op.Turned(LoadAs<V>(input + (row - search.rows.begin) * search.pitch));
    places = Extreme<T>::Choose(value, best, Places{} + static_cast<Place>(row), places);
    best = Extreme<T>::Combine(best, value);
  }
  StoreAt(best, kept_best);
  StoreAt(places, kept_places);
}

template <typename T>
void SearchColumns(const ColumnSearch& search, Fold fold, DType dtype) {
  using Place = hwy::MakeSigned<T>;
  constexpr int64_t kBand = 8;
  const Extreme<T> op(fold, dtype);
  for (int64_t first = search.rows.begin; first < search.rows.end; first += kBand) {
    const Range band{first, std::min(first + kBand, search.rows.end)};
    int64_t at = 0;
    for (; at + kLanesOf<T> <= search.columns; at += kLanesOf<T>)
      SearchLanes<Pack<T>, Pack<Place>>(op, search, band, at);
    for (; at < search.columns; ++at) SearchLanes<T, Place>(op, search, band, at);
  }
}

template <typename Op>
void Scan(const ScanCall& description) {
  using T = typename Op::Lane;
  using Total = typename Op::Total;
  constexpr int64_t kStep = kLanesOf<Total>;
  const ScanCall call = description;
  const auto* input = static_cast<const T*>(call.input);
  auto* output = static_cast<T*>(call.output);
  if (call.columns == 1) {
    Total total = Op::kNeutral;
    for (int64_t row = 0; row < call.rows; ++row) {
      const Total next = Op::template Combine<Total>(total, input[row * call.pitch]);
      output[row * call.pitch] = static_cast<T>(call.exclusive ? total : next);
      total = next;
    }
    return;
  }
  alignas(sizeof(Pack<Total>)) Total totals[ScanCall::kMostColumns];
  std::fill_n(totals, call.columns, Op::kNeutral);
  const int64_t lag = call.exclusive ? 1 : 0;
  std::fill_n(output, lag * call.columns, Op::kNeutral);
  for (int64_t row = lag; row < call.rows; ++row) {
    const T* from = input + (row - lag) * call.pitch;
    T* to = output + row * call.pitch;
    int64_t at = 0;
    for (; at + kStep <= call.columns; at += kStep) {
      const auto value = LoadAsWide<Total>(from + at);
      const auto total = Op::Combine(LoadAs<Pack<Total>>(totals + at), value);
      StoreAt(total, totals + at);
      StoreAt(__builtin_convertvector(total, Pack<T, kStep>), to + at);
    }
    for (; at < call.columns; ++at) {
      totals[at] = Op::template Combine<Total>(totals[at], from[at]);
      to[at] = static_cast<T>(totals[at]);
    }
  }
}

void Rescale(const double* input, double* output, int64_t count, double shift, double factor) {
  int64_t at = 0;
  for (; at + kLanesOf<double> <= count; at += kLanesOf<double>)
    StoreAt((LoadAs<Pack<double>>(input + at) - shift) * factor, output + at);
  for (; at < count; ++at) output[at] = (input[at] - shift) * factor;
}

// The bits of an integer or a bool, and 0 for any other type.
int IntegerBits(DType dtype) { return (kIntegerTypes | kBoolType).Has(dtype) ? BitWidth(dtype) : 0; }

FoldRoutine* FoldOf(Fold fold, DType dtype) {
  const int bits = IntegerBits(dtype);
  if (fold == Fold::kSum) {
    if (dtype == DType::kFloat32) return FoldAll<Adding<float, double>>;
    if (dtype == DType::kFloat64) return FoldAll<Adding<double>>;
    return bits == 32 ? FoldAll<Adding<uint32_t>> : bits == 64 ? FoldAll<Adding<uint64_t>> : nullptr;
  }
  if (fold == Fold::kProduct) {
    if (dtype == DType::kFloat64) return FoldAll<Multiplying<double>>;
    return bits == 32 ? FoldAll<Multiplying<uint32_t>> : bits == 64 ? FoldAll<Multiplying<uint64_t>> : nullptr;
  }
  if (dtype == DType::kFloat32) return FoldAll<Extreme<float>>;
  if (dtype == DType::kFloat64) return FoldAll<Extreme<double>>;
  if (bits <= 16) return bits == 8 ? FoldAll<Extreme<int8_t>> : bits == 16 ? FoldAll<Extreme<int16_t>> : nullptr;
  return bits == 32 ? FoldAll<Extreme<int32_t>> : FoldAll<Extreme<int64_t>>;
}

FindRoutine* FindOf(DType dtype) {
  const int bits = IntegerBits(dtype);
  if (dtype == DType::kFloat32) return Find<float>;
  if (dtype == DType::kFloat64) return Find<double>;
  if (bits <= 16) return bits == 8 ? Find<int8_t> : bits == 16 ? Find<int16_t> : nullptr;
  return bits == 32 ? Find<int32_t> : Find<int64_t>;
}

SearchRoutine* SearchOf(DType dtype) {
  const int bits = IntegerBits(dtype);
  if (dtype == DType::kFloat32) return SearchColumns<float>;
  if (dtype == DType::kFloat64) return SearchColumns<double>;
  return bits == 32 ? SearchColumns<int32_t> : bits == 64 ? SearchColumns<int64_t> : nullptr;
}

template <bool kMultiplies>
ScanRoutine* ScanBy(DType dtype) {
  const int bits = IntegerBits(dtype);
  if (dtype == DType::kFloat32) return Scan<Arithmetic<float, double, kMultiplies>>;
  if (dtype == DType::kFloat64) return Scan<Arithmetic<double, double, kMultiplies>>;
  if (bits == 32) return Scan<Arithmetic<uint32_t, uint32_t, kMultiplies>>;
  return bits == 64 ? Scan<Arithmetic<uint64_t, uint64_t, kMultiplies>> : nullptr;
}

ScanRoutine* ScanOf(Fold fold, DType dtype) {
  return fold == Fold::kSum ? ScanBy<false>(dtype) : fold == Fold::kProduct ? ScanBy<true>(dtype) : nullptr;
}

RescaleRoutine* RescaleOf() { return Rescale; }

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/folds.h"

namespace ortlite::cpu {

FoldRoutine* FoldRoutineFor(Isa isa, Fold fold, DType dtype) { return ORTLITE_FOR_ISA(isa, FoldOf)(fold, dtype); }
FindRoutine* FindRoutineFor(Isa isa, DType dtype) { return ORTLITE_FOR_ISA(isa, FindOf)(dtype); }
SearchRoutine* SearchRoutineFor(Isa isa, DType dtype) { return ORTLITE_FOR_ISA(isa, SearchOf)(dtype); }
ScanRoutine* ScanRoutineFor(Isa isa, Fold fold, DType dtype) { return ORTLITE_FOR_ISA(isa, ScanOf)(fold, dtype); }
RescaleRoutine* RescaleRoutineFor(Isa isa) { return ORTLITE_FOR_ISA(isa, RescaleOf)(); }

}  // namespace ortlite::cpu
#endif
