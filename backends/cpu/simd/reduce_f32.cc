// Sums, statistics and interpolation along and across rows: the inner loops of norms, reductions, pools and Resize.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reduce_f32.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <limits>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

void AffineRows(const ConstRows& input, const ConstRows& addend, const Rows& output, int64_t rows, int64_t columns,
                const Affine& parameters) {
  const Affine affine = parameters;
  const bool plain = affine.epilogue.scale == nullptr && addend.data == nullptr;
  const bool copies = plain && affine.scale == nullptr && affine.epilogue.bias == nullptr &&
                      affine.epilogue.activation == RegisterEpilogue::Activation::kNone;
  const bool shifts = plain && affine.scale != nullptr && affine.epilogue.bias != nullptr &&
                      affine.epilogue.activation == RegisterEpilogue::Activation::kClamp;
  const int64_t whole = copies || shifts ? columns & -kLanes : 0;
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = input.Row(row);
    const float* extra = addend.data == nullptr ? nullptr : addend.Row(row);
    float* to = output.Row(row);
    for (int64_t column = 0; copies && column < whole; column += kLanes) Store(Load(from + column), to + column);
    // A norm and its ReLU, without a test for each vector.
    for (int64_t column = 0; shifts && column < whole; column += kLanes) {
      const Vector value = hn::MulAdd(hn::Sub(Load(from + column), Load(affine.centre + column)),
                                      Load(affine.scale + column), Load(affine.epilogue.bias + column));
      Store(AtMost(AtLeast(value, Splat(affine.epilogue.low)), Splat(affine.epilogue.high)), to + column);
    }
    for (int64_t column = whole; column < columns; column += kLanes) {
      Vector value = Load(from + column, columns - column);
      if (affine.scale != nullptr)
        value = hn::Mul(hn::Sub(value, Load(affine.centre + column)), Load(affine.scale + column));
      StoreWithEpilogue(value, affine.epilogue, extra, to, column, columns);
    }
  }
}

HWY_INLINE void StandardizeRow(const float* input, const float* addend, float* output, int64_t columns, float mean,
                               float factor, const Affine& parameters) {
  const float* scale = parameters.scale;
  const float* bias = parameters.epilogue.bias;
  // A layer norm as transformers have it, with fewer tests for each vector.
  if (scale != nullptr && bias != nullptr && parameters.epilogue.activation == RegisterEpilogue::Activation::kNone) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      Vector value = hn::Mul(hn::Sub(Load(input + column, columns - column), Splat(mean)), Splat(factor));
      value = hn::MulAdd(value, Load(scale + column), Load(bias + column));
      if (addend != nullptr) value = hn::Add(value, Load(addend + column, columns - column));
      Store(value, output + column, columns - column);
    }
    return;
  }
  const RegisterEpilogue epilogue = parameters.epilogue;
  int64_t column = 0;
  // A softmax or an RMS norm, which has no bias, gets such a loop too.
  if (bias == nullptr && addend == nullptr && epilogue.activation == RegisterEpilogue::Activation::kNone) {
    for (; column + kLanes <= columns; column += kLanes) {
      const Vector value = hn::Mul(hn::Sub(Load(input + column), Splat(mean)), Splat(factor));
      Store(scale == nullptr ? value : hn::Mul(value, Load(scale + column)), output + column);
    }
  }
  for (; column < columns; column += kLanes) {
    Vector value = hn::Mul(hn::Sub(Load(input + column, columns - column), Splat(mean)), Splat(factor));
    if (scale != nullptr) value = hn::Mul(value, Load(scale + column));
    StoreWithEpilogue(value, epilogue, addend, output, column, columns);
  }
}

template <Combination kHow>
constexpr float kNeutral = kHow == Combination::kSum ? 0 : (kHow == Combination::kMax ? -kInfinity : kInfinity);

template <Combination kHow>
HWY_INLINE Vector Combine(Vector a, Vector b) {
  if constexpr (kHow == Combination::kSum) return hn::Add(a, b);
  if constexpr (kHow == Combination::kSumOfSquares) return hn::MulAdd(b, b, a);
  return kHow == Combination::kMax ? Larger(a, b) : Smaller(a, b);
}

template <Combination kHow>
HWY_INLINE Vector CombineVectors(const float* input, int64_t count) {
  const Vector neutral = Splat(kNeutral<kHow>);
  Vector parts[4] = {neutral, neutral, neutral, neutral};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    ORTLITE_UNROLL for (int p = 0; p < 4; ++p) parts[p] = Combine<kHow>(parts[p], Load(input + i + p * kLanes));
  }
  for (; i < count; i += kLanes)
    parts[0] = Combine<kHow>(parts[0], FirstOr(Load(input + i, count - i), count - i, neutral));
  return Combine<kHow>(Combine<kHow>(parts[0], parts[1]), Combine<kHow>(parts[2], parts[3]));
}

double CombineRow(Combination how, const float* input, int64_t count) {
  if (how == Combination::kSum) {
    double sum = 0;
    for (int64_t i = 0; i < count; i += kChunk)
      sum += Sum(CombineVectors<Combination::kSum>(input + i, std::min(kChunk, count - i)));
    return sum;
  }
  const bool largest = how == Combination::kMax;
  const Vector lanes =
      largest ? CombineVectors<Combination::kMax>(input, count) : CombineVectors<Combination::kMin>(input, count);
  if (!hn::AllTrue(Floats(), hn::Eq(lanes, lanes))) return std::numeric_limits<double>::quiet_NaN();
  return hn::GetLane(largest ? hn::MaxOfLanes(Floats(), lanes) : hn::MinOfLanes(Floats(), lanes));
}

// Lane r of the result combines the lanes of part(r), for r below `rows`. That takes three steps for each row.
template <Combination kHow, typename Part>
HWY_INLINE Vector CombineAcross(int64_t rows, const Part& part) {
  Vector parts[kLanes];
  for (int64_t row = 0; row < kLanes; ++row) parts[row] = row < rows ? part(row) : Zeros();
  ORTLITE_UNROLL for (int count = kLanes / 2; count > 0; count /= 2) {
    ORTLITE_UNROLL for (int i = 0; i < count; ++i) {
      parts[i] = Combine<kHow>(hn::ConcatEven(Floats(), parts[2 * i + 1], parts[2 * i]),
                               hn::ConcatOdd(Floats(), parts[2 * i + 1], parts[2 * i]));
    }
  }
  return parts[0];
}

// For each of up to kLanes rows, the sum of the distances from its origin, or of their squares.
template <bool kSquared>
HWY_INLINE Vector SumDistances(const float* input, int64_t rows, int64_t columns, const float* origins) {
  const int64_t last = (columns - 1) & -kLanes;
  return CombineAcross<Combination::kSum>(
      rows, [&](int64_t row) HWY_ATTR __attribute__((always_inline)) {
        const float* from = input + row * columns;
        const Vector origin = Splat(origins[row]);
        Vector sum = FirstOr(hn::Sub(Load(from + last, columns - last), origin), columns - last, Zeros());
        if constexpr (kSquared) sum = hn::Mul(sum, sum);
        for (int64_t i = 0; i < last; i += kLanes) {
          const Vector distance = hn::Sub(Load(from + i), origin);
          sum = kSquared ? hn::MulAdd(distance, distance, sum) : hn::Add(sum, distance);
        }
        return sum;
      });
}

template <Combination kHow>
void CombineShortRowsBy(const float* input, int64_t rows, int64_t columns, float* output) {
  for (int64_t first = 0; first < rows; first += kLanes) {
    const auto part = [&](int64_t row) HWY_ATTR __attribute__((always_inline)) {
      return CombineVectors<kHow>(input + (first + row) * columns, columns);
    };
    Store(CombineAcross<kHow>(rows - first, part), output + first, rows - first);
  }
}

void CombineShortRows(Combination how, const float* input, int64_t rows, int64_t columns, float* output) {
  if (how == Combination::kSum) return CombineShortRowsBy<Combination::kSum>(input, rows, columns, output);
  if (how == Combination::kMax) return CombineShortRowsBy<Combination::kMax>(input, rows, columns, output);
  CombineShortRowsBy<Combination::kMin>(input, rows, columns, output);
}

bool SquareShortRows(const float* input, int64_t rows, int64_t columns, bool root, float* output) {
  static constexpr float kOrigins[kLanes] = {};
  bool in_range = true;
  for (int64_t first = 0; first < rows; first += kLanes) {
    const Vector sums =
        FirstOr(SumDistances<true>(input + first * columns, rows - first, columns, kOrigins), rows - first, Splat(1));
    in_range &= hn::AllTrue(Floats(), hn::And(hn::Gt(sums, Splat(kLeastSafeSquares)), hn::Lt(sums, Splat(kInfinity))));
    Store(root ? hn::Sqrt(sums) : sums, output + first, rows - first);
  }
  return in_range;
}

// A mean is a true division: with a reciprocal, that of 41 ones would be below 1.
HWY_INLINE Vector DividedBy(Vector sum, float divisor) { return divisor == 1 ? sum : hn::Div(sum, Splat(divisor)); }

void DotRows(const ProductSums& problem, float* output, int64_t rows) {
  const ProductSums sums = problem;
  for (int64_t first = 0; first < rows; first += kLanes) {
    const auto part = [&](int64_t row) HWY_ATTR __attribute__((always_inline)) {
      const float* a = sums.a.data + (first + row) * sums.a.row_pitch;
      const float* b = sums.b.data + (first + row) * sums.b.row_pitch;
      Vector parts[2] = {Zeros(), Zeros()};
      int64_t i = 0;
      for (; i + 2 * kLanes <= sums.terms; i += 2 * kLanes) {
        ORTLITE_UNROLL for (int p = 0; p < 2; ++p) {
          parts[p] = hn::MulAdd(Load(a + i + p * kLanes), Load(b + i + p * kLanes), parts[p]);
        }
      }
      for (; i < sums.terms; i += kLanes)
        parts[0] = hn::MulAdd(Load(a + i, sums.terms - i), Load(b + i, sums.terms - i), parts[0]);
      return hn::Add(parts[0], parts[1]);
    };
    Store(DividedBy(CombineAcross<Combination::kSum>(rows - first, part), sums.divisor), output + first, rows - first);
  }
}

// In two levels, so that no float32 sum runs long.
template <bool kBHasColumns, int kVectors>
HWY_INLINE void WeighColumns(const ProductSums& sums, const float* a, const float* b, float* output, int64_t count) {
  constexpr int64_t kBand = 32;
  Vector totals[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = Zeros();
  for (int64_t left = sums.terms; left > 0; left -= kBand) {
    Vector parts[kVectors];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) parts[v] = Zeros();
    for (int64_t term = std::min(left, kBand); term > 0; --term, a += sums.a.term_pitch, b += sums.b.term_pitch) {
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vector weight = kBHasColumns ? Load(b + v * kLanes, count) : Splat(*b);
        parts[v] = hn::MulAdd(Load(a + v * kLanes, count), weight, parts[v]);
      }
    }
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], parts[v]);
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    Store(DividedBy(totals[v], sums.divisor), output + v * kLanes, count);
  }
}

template <bool kBHasColumns>
void WeighRowsBy(const ProductSums& problem, const Rows& output, int64_t rows, int64_t columns) {
  const ProductSums sums = problem;
  for (int64_t row = 0; row < rows; ++row) {
    const float* a = sums.a.data + row * sums.a.row_pitch;
    const float* b = sums.b.data + row * sums.b.row_pitch;
    float* to = output.Row(row);
    int64_t i = 0;
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes)
      WeighColumns<kBHasColumns, 2>(sums, a + i, kBHasColumns ? b + i : b, to + i, kLanes);
    for (; i < columns; i += kLanes)
      WeighColumns<kBHasColumns, 1>(sums, a + i, kBHasColumns ? b + i : b, to + i, columns - i);
  }
}

void WeighRows(const ProductSums& sums, bool b_has_columns, const Rows& output, int64_t rows, int64_t columns) {
  (b_has_columns ? WeighRowsBy<true> : WeighRowsBy<false>)(sums, output, rows, columns);
}

// The mean is summed relative to the row's first element, so that a constant row has exactly its own.
uint32_t StandardizeShortRows(const float* input, const float* addend, float* output, int64_t rows, int64_t columns,
                              bool centred, float epsilon, const Affine& parameters) {
  const Affine affine = parameters;
  const Vector length = Splat(static_cast<float>(columns));
  uint32_t unsafe = 0;
  for (int64_t first = 0; first < rows; first += kLanes) {
    const int64_t count = std::min(kLanes, rows - first);
    const float* from = input + first * columns;
    float means[kLanes] = {};
    Vector rounding = Zeros();  // The mean's rounding error, which must not count as variance.
    if (centred) {
      for (int64_t row = 0; row < count; ++row) means[row] = from[row * columns];
      const Vector shift = hn::Div(SumDistances<false>(from, count, columns, means), length);
      const Vector mean = hn::Add(Load(means), shift);
      rounding = hn::Add(hn::Sub(Load(means), mean), shift);
      Store(mean, means);
    }
    const Vector squares = hn::Div(SumDistances<true>(from, count, columns, means), length);
    const Vector spread = AtLeast(hn::NegMulAdd(rounding, rounding, squares), Zeros());
    float factors[kLanes];
    Store(hn::Div(Splat(1), hn::Sqrt(hn::Add(spread, Splat(epsilon)))), factors);
    for (int64_t row = 0, at = first * columns; row < count; ++row, at += columns) {
      if (HWY_UNLIKELY(!IsSafeFactor(factors[row]))) {
        unsafe |= uint32_t{1} << (first + row);
        continue;
      }
      StandardizeRow(input + at, addend == nullptr ? nullptr : addend + at, output + at, columns, means[row],
                     factors[row], affine);
    }
  }
  return unsafe;
}

template <int kRows>
HWY_INLINE void AddDistances(const float* first, int64_t pitch, int64_t count, const Vector (&origins)[kRows],
                             Vector (&sums)[kRows], Vector (&squares)[kRows]) {
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vector distance = FirstOr(hn::Sub(Load(first + r * pitch, count), origins[r]), count, Zeros());
    sums[r] = hn::Add(sums[r], distance);
    squares[r] = hn::MulAdd(distance, distance, squares[r]);
  }
}

// Two passes, of which the second finds the rows in the cache.
template <int kRows>
HWY_INLINE void ChunkMoments(const float* first, int64_t pitch, int64_t length, Moments* moments) {
  const double share = 1 / static_cast<double>(length);
  Vector rough[kRows];
  Vector sums[kRows];
  Vector squares[kRows];
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) rough[r] = sums[r] = squares[r] = Zeros();
  for (int64_t i = 0; i < length; i += kLanes) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) rough[r] =
        hn::Add(rough[r], Load(first + r * pitch + i, length - i));
  }
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    rough[r] = hn::Div(hn::SumOfLanes(Floats(), rough[r]), Splat(static_cast<float>(length)));
  }
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) AddDistances(first + i, pitch, kLanes, rough, sums, squares);
  if (i < length) AddDistances(first + i, pitch, length - i, rough, sums, squares);
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    const double sum = Sum(sums[r]);
    moments[r] = {hn::GetLane(rough[r]) + sum * share, Sum(squares[r]) - sum * sum * share};
  }
}

// Chunks are merged by Chan's formula.
template <int kRows>
HWY_INLINE void GroupMoments(const float* first, int64_t columns, Moments* totals) {
  ChunkMoments<kRows>(first, columns, std::min(kChunk, columns), totals);
  for (int64_t done = kChunk; done < columns; done += kChunk) {
    const int64_t length = std::min(kChunk, columns - done);
    const double share = static_cast<double>(length) / static_cast<double>(done + length);
    Moments parts[kRows];
    ChunkMoments<kRows>(first + done, columns, length, parts);
    for (int r = 0; r < kRows; ++r) {
      const double shift = parts[r].mean - totals[r].mean;
      totals[r].squares += parts[r].squares + shift * shift * share * static_cast<double>(done);
      totals[r].mean += shift * share;
    }
  }
}

void RowMoments(const float* input, int64_t rows, int64_t columns, Moments* moments) {
  int64_t row = 0;
  for (; row + kGroupRows <= rows; row += kGroupRows)
    GroupMoments<kGroupRows>(input + row * columns, columns, moments + row);
  for (; row < rows; ++row) GroupMoments<1>(input + row * columns, columns, moments + row);
}

template <int kRows>
HWY_INLINE void AddColumnSums(const float* first, const float* rows, int64_t pitch, int64_t columns, float* sums,
                              float* squares) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Vector origin = Load(first + column, columns - column);
    Vector sum = Zeros();
    Vector square = Zeros();
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector distance = hn::Sub(Load(rows + r * pitch + column, columns - column), origin);
      sum = hn::Add(sum, distance);
      square = hn::MulAdd(distance, distance, square);
    }
    Store(hn::Add(sum, Load(sums + column)), sums + column);
    Store(hn::Add(square, Load(squares + column)), squares + column);
  }
}

void ColumnSums(const ConstRows& input, int64_t rows, int64_t columns, float* sums, float* squares) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    Store(Zeros(), sums + column);
    Store(Zeros(), squares + column);
  }
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) AddColumnSums<4>(input.data, input.Row(row), input.pitch, columns, sums, squares);
  for (; row < rows; ++row) AddColumnSums<1>(input.data, input.Row(row), input.pitch, columns, sums, squares);
}

template <Combination kHow, int kVectors>
HWY_INLINE void CombineColumns(const Gathered& input, int64_t row, int64_t column, int64_t count, float divisor,
                               float* output) {
  Vector results[kVectors];
  const float* const* table = input.table + row;
  // The processor loses track of pixels that lie apart, as those in a Concat do.
  const auto fetch = [](const float* from) {
    constexpr int64_t kFloatsAhead = 1024;
    ORTLITE_UNROLL for (int i = 0; i < kVectors * kLanes; i += kMostLanes)
        __builtin_prefetch(from + i + kFloatsAhead, 0, 2);
  };
  fetch(*table + input.offset + column);
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    results[v] = Load(*table + input.offset + column + v * kLanes, count);
    if constexpr (kHow == Combination::kSumOfSquares) results[v] = hn::Mul(results[v], results[v]);
  }
  for (int64_t tap = 1; tap < input.taps; ++tap) {
    const float* from = table[tap * input.pitch] + input.offset + column;
    fetch(from);
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) results[v] =
        Combine<kHow>(results[v], Load(from + v * kLanes, count));
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    Store(kHow == Combination::kSum ? DividedBy(results[v], divisor) : results[v], output + column + v * kLanes, count);
  }
}

template <Combination kHow>
void CombineTapsBy(const Gathered& gathered, const float* divisors, const Rows& output, int64_t rows) {
  const Gathered input = gathered;
  for (int64_t row = 0; row < rows; ++row) {
    const float divisor = divisors == nullptr ? 1 : divisors[row];
    float* to = output.Row(row);
    int64_t column = 0;
    for (; column + 4 * kLanes <= input.depth; column += 4 * kLanes)
      CombineColumns<kHow, 4>(input, row, column, kLanes, divisor, to);
    if (column + 2 * kLanes <= input.depth) {
      CombineColumns<kHow, 2>(input, row, column, kLanes, divisor, to);
      column += 2 * kLanes;
    }
    for (; column < input.depth; column += kLanes)
      CombineColumns<kHow, 1>(input, row, column, input.depth - column, divisor, to);
  }
}

void CombineTaps(Combination how, const Gathered& input, const float* divisors, const Rows& output, int64_t rows) {
  if (how == Combination::kSum) return CombineTapsBy<Combination::kSum>(input, divisors, output, rows);
  if (how == Combination::kMax) return CombineTapsBy<Combination::kMax>(input, divisors, output, rows);
  if (how == Combination::kMin) return CombineTapsBy<Combination::kMin>(input, divisors, output, rows);
  CombineTapsBy<Combination::kSumOfSquares>(input, divisors, output, rows);
}

template <int kVectors>
HWY_INLINE void FindInColumns(Vector sign, const ConstRows& input, int64_t rows, int64_t count, int64_t* indices) {
  const hn::RebindToSigned<Floats> integers;
  Vector best[kVectors];
  hn::Vec<decltype(integers)> places[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    best[v] = Splat(-kInfinity);
    places[v] = hn::Zero(integers);
  }
  const float* from = input.data;
  for (int32_t row = 0; row < rows; ++row, from += input.pitch) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector value = hn::Xor(Load(from + v * kLanes, count), sign);
      const auto wins = hn::AndNot(hn::Le(value, best[v]), hn::Eq(best[v], best[v]));
      best[v] = hn::IfThenElse(wins, value, best[v]);
      places[v] = hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, row), places[v]);
    }
  }
  int32_t found[kVectors * kLanes];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(places[v], integers, found + v * kLanes);
  std::copy_n(found, (kVectors - 1) * kLanes + std::min(count, kLanes), indices);
}

void FindExtremes(Combination how, const ConstRows& input, int64_t rows, int64_t columns, int64_t* indices) {
  const Vector sign = Splat(how == Combination::kMax ? 0.0F : -0.0F);
  int64_t column = 0;
  for (; column + 4 * kLanes <= columns; column += 4 * kLanes)
    FindInColumns<4>(sign, input.From(column), rows, kLanes, indices + column);
  for (; column < columns; column += kLanes)
    FindInColumns<1>(sign, input.From(column), rows, columns - column, indices + column);
}

template <int kVectors>
HWY_INLINE void InterpolateColumns(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                                   float* output, int64_t count) {
  Vector sums[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Splat(-0.0F);
  if (taps == 4) {
    // Corners that data chooses: a branch on their weights would often be mispredicted.
    ORTLITE_UNROLL for (int tap = 0; tap < 4; ++tap) {
      const Vector weight = Splat(weights[tap]);
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vector value =
            hn::IfThenZeroElse(hn::Eq(weight, Zeros()), Load(input + offsets[tap] + v * kLanes, count));
        sums[v] = hn::MulAdd(value, weight, sums[v]);
      }
    }
  } else {
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (weights[tap] == 0) continue;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(Load(input + offsets[tap] + v * kLanes, count), Splat(weights[tap]), sums[v]);
      }
    }
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(sums[v], output + v * kLanes, count);
}

void Interpolate(const float* input, const int64_t* offsets, const float* weights, int64_t taps, const Rows& output,
                 int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, offsets += taps, weights += taps) {
    float* to = output.Row(row);
    int64_t column = 0;
    for (; column + 4 * kLanes <= columns; column += 4 * kLanes)
      InterpolateColumns<4>(input + column, offsets, weights, taps, to + column, kLanes);
    for (; column < columns; column += kLanes)
      InterpolateColumns<1>(input + column, offsets, weights, taps, to + column, columns - column);
  }
}

void AddRoutines(Routines& routines) {
  routines.affine_rows = AffineRows;
  routines.standardize_row = StandardizeRow;
  routines.standardize_short_rows = StandardizeShortRows;
  routines.combine_short_rows = CombineShortRows;
  routines.square_short_rows = SquareShortRows;
  routines.dot_rows = DotRows;
  routines.weigh_rows = WeighRows;
  routines.row_moments = RowMoments;
  routines.column_sums = ColumnSums;
  routines.combine_row = CombineRow;
  routines.find_extremes = FindExtremes;
  routines.combine_taps = CombineTaps;
  routines.interpolate = Interpolate;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddReduceRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
