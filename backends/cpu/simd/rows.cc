// Sums, statistics and interpolation along and across rows: the inner loops of norms, softmax, pools and Resize.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <limits>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A float32 sum runs over at most this many elements before it is added to a double.
constexpr int64_t kChunk = 1024;

void AffineRows(const ConstRows& input, const ConstRows& addend, const Rows& output, int64_t rows, int64_t columns,
                const Affine& parameters) {
  const Affine affine = parameters;
  const bool copies = affine.scale == nullptr && affine.finish.bias == nullptr && addend.data == nullptr &&
                      affine.finish.activation == Finish::Activation::kNone;
  const int64_t copied = copies ? columns & -kLanes : 0;
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = input.Row(row);
    const float* extra = addend.data == nullptr ? nullptr : addend.Row(row);
    float* to = output.Row(row);
    for (int64_t column = 0; column < copied; column += kLanes) Store(Load(from + column), to + column);
    for (int64_t column = copied; column < columns; column += kLanes) {
      Vector value = Load(from + column, columns - column);
      if (affine.scale != nullptr)
        value = hn::Mul(hn::Sub(value, Load(affine.centre + column)), Load(affine.scale + column));
      FinishAndStore(value, affine.finish, extra, to, column, columns);
    }
  }
}

void StandardizeRow(const float* input, const float* addend, float* output, int64_t columns, float mean, float factor,
                    const Affine& parameters) {
  const Affine affine = parameters;
  int64_t column = 0;
  // A layer norm as transformers have it, without a test for each vector.
  if (affine.scale != nullptr && affine.finish.bias != nullptr && addend == nullptr &&
      affine.finish.activation == Finish::Activation::kNone) {
    for (; column + kLanes <= columns; column += kLanes) {
      const Vector value = hn::Mul(hn::Sub(Load(input + column), Splat(mean)), Splat(factor));
      Store(hn::MulAdd(value, Load(affine.scale + column), Load(affine.finish.bias + column)), output + column);
    }
  }
  for (; column < columns; column += kLanes) {
    Vector value = hn::Mul(hn::Sub(Load(input + column, columns - column), Splat(mean)), Splat(factor));
    if (affine.scale != nullptr) value = hn::Mul(value, Load(affine.scale + column));
    FinishAndStore(value, affine.finish, addend, output, column, columns);
  }
}

template <Combination kHow>
constexpr float kNeutral = kHow == Combination::kSum ? 0 : (kHow == Combination::kMax ? -kInfinity : kInfinity);

template <Combination kHow>
HWY_INLINE Vector Combine(Vector a, Vector b) {
  if constexpr (kHow == Combination::kSum) return hn::Add(a, b);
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

// Two passes over each chunk, which is in the cache by then; the chunks are merged by Chan's formula.
Moments RowMoments(const float* input, int64_t count) {
  Moments total;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    const float* chunk = input + done;
    const float rough = Sum(CombineVectors<Combination::kSum>(chunk, length)) / static_cast<float>(length);
    Vector sums[2] = {Zeros(), Zeros()};
    Vector squares[2] = {Zeros(), Zeros()};
    int64_t i = 0;
    for (; i + 2 * kLanes <= length; i += 2 * kLanes) {
      ORTLITE_UNROLL for (int p = 0; p < 2; ++p) {
        const Vector distance = hn::Sub(Load(chunk + i + p * kLanes), Splat(rough));
        sums[p] = hn::Add(sums[p], distance);
        squares[p] = hn::MulAdd(distance, distance, squares[p]);
      }
    }
    for (; i < length; i += kLanes) {
      const Vector distance = FirstOr(hn::Sub(Load(chunk + i, length - i), Splat(rough)), length - i, Zeros());
      sums[0] = hn::Add(sums[0], distance);
      squares[0] = hn::MulAdd(distance, distance, squares[0]);
    }
    const double sum = Sum(hn::Add(sums[0], sums[1]));
    const double correction = sum / static_cast<double>(length);
    const double shift = rough + correction - total.mean;
    const double share = done == 0 ? 1 : static_cast<double>(length) / static_cast<double>(done + length);
    total.squares +=
        Sum(hn::Add(squares[0], squares[1])) - sum * correction + shift * shift * share * static_cast<double>(done);
    total.mean += shift * share;
  }
  return total;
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

HWY_INLINE Vector Score(const float* input, Vector scale, const float* mask, int64_t i, int64_t count) {
  const Vector value = Load(input + i, count);
  return mask == nullptr ? hn::Mul(value, scale) : hn::MulAdd(value, scale, Load(mask + i, count));
}

// Results below float32's normal range are 0, so that products with them stay fast.
HWY_INLINE Vector ExpOfNegative(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, Splat(-86.0F)), ExpModerate(x)); }

float ExpRow(const float* input, float scale_value, const float* mask, float* output, int64_t count, float* largest) {
  const Vector scale = Splat(scale_value);
  const Vector lowest = Splat(-kInfinity);
  Vector most[2] = {lowest, lowest};
  auto ordered = hn::Eq(lowest, lowest);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    ORTLITE_UNROLL for (int p = 0; p < 2; ++p) {
      const Vector score = Score(input, scale, mask, i + p * kLanes, kLanes);
      Store(score, output + i + p * kLanes);
      most[p] = hn::Max(most[p], score);
      ordered = hn::And(ordered, hn::Eq(score, score));
    }
  }
  for (; i < count; i += kLanes) {
    const Vector score = FirstOr(Score(input, scale, mask, i, count - i), count - i, lowest);
    Store(score, output + i, count - i);
    most[0] = hn::Max(most[0], score);
    ordered = hn::And(ordered, hn::Eq(score, score));
  }
  const Vector top = hn::MaxOfLanes(Floats(), hn::Max(most[0], most[1]));
  *largest = hn::GetLane(top);
  if (!hn::AllTrue(Floats(), ordered) || !(std::abs(*largest) < kInfinity))
    return std::numeric_limits<float>::quiet_NaN();
  double total = 0;
  for (i = 0; i < count;) {
    Vector sum = Zeros();
    const int64_t end = std::min(i + kChunk, count);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      const Vector first = ExpOfNegative(hn::Sub(Load(output + i), top));
      const Vector second = ExpOfNegative(hn::Sub(Load(output + i + kLanes), top));
      Store(first, output + i);
      Store(second, output + i + kLanes);
      sum = hn::Add(sum, hn::Add(first, second));
    }
    for (; i < end; i += kLanes) {
      const Vector weight = FirstOr(ExpOfNegative(hn::Sub(Load(output + i, count - i), top)), count - i, Zeros());
      Store(weight, output + i, count - i);
      sum = hn::Add(sum, weight);
    }
    total += Sum(sum);
  }
  return static_cast<float>(total);
}

template <Combination kHow, int kVectors>
HWY_INLINE void CombineColumns(const Gathered& input, int64_t row, int64_t column, int64_t count, float factor,
                               float* output) {
  Vector results[kVectors];
  const float* const* table = input.table + row;
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) results[v] =
      Load(*table + input.offset + column + v * kLanes, count);
  for (int64_t tap = 1; tap < input.taps; ++tap) {
    const float* from = table[tap * input.pitch] + input.offset + column;
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) results[v] =
        Combine<kHow>(results[v], Load(from + v * kLanes, count));
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v)
      Store(hn::Mul(results[v], Splat(factor)), output + column + v * kLanes, count);
}

template <Combination kHow>
void CombineTapsBy(const Gathered& gathered, const float* factors, const Rows& output, int64_t rows) {
  const Gathered input = gathered;
  for (int64_t row = 0; row < rows; ++row) {
    const float factor = factors == nullptr ? 1 : factors[row];
    float* to = output.Row(row);
    int64_t column = 0;
    for (; column + 4 * kLanes <= input.depth; column += 4 * kLanes)
      CombineColumns<kHow, 4>(input, row, column, kLanes, factor, to);
    for (; column < input.depth; column += kLanes)
      CombineColumns<kHow, 1>(input, row, column, input.depth - column, factor, to);
  }
}

void CombineTaps(Combination how, const Gathered& input, const float* factors, const Rows& output, int64_t rows) {
  if (how == Combination::kSum) return CombineTapsBy<Combination::kSum>(input, factors, output, rows);
  if (how == Combination::kMax) return CombineTapsBy<Combination::kMax>(input, factors, output, rows);
  CombineTapsBy<Combination::kMin>(input, factors, output, rows);
}

template <int kVectors>
HWY_INLINE void InterpolateColumns(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                                   float* output, int64_t count) {
  Vector sums[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Splat(-0.0F);
  for (int64_t tap = 0; tap < taps; ++tap) {
    if (weights[tap] == 0) continue;
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(Load(input + offsets[tap] + v * kLanes, count), Splat(weights[tap]), sums[v]);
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
  routines.row_moments = RowMoments;
  routines.column_sums = ColumnSums;
  routines.exp_row = ExpRow;
  routines.combine_row = CombineRow;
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

void AddRowRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
