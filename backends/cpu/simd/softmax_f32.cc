// The exponentials of softmax and attention, with their maxima and sums.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/softmax_f32.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <int kRows>
class ScoreGroup {
 public:
  HWY_INLINE ScoreGroup(const Scores& scores, int64_t first)
      : scale_(scores.scale),
        mask_count_(scores.mask_count),
        plain_(scores.scale == 1 && scores.mask_count == 0),
        ahead_(kRows * scores.input.pitch) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      inputs_[r] = scores.input.Row(first + r);
      outputs_[r] = scores.output.Row(first + r);
    }
    for (int mask = 0; mask < mask_count_; ++mask) {
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) masks_[mask][r] = scores.masks[mask].Row(first + r);
    }
  }

  // A NaN reaches the sum by way of its own lane, and an infinite maximum makes one.
  HWY_INLINE void Run(int64_t columns, float* sums, float* largest) const {
    Vector tops[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) tops[r] = Splat(-kInfinity);
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) StoreScores(i, kLanes, tops);
    if (i < columns) StoreScores(i, columns - i, tops);
    double totals[kRows] = {};
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) tops[r] = hn::MaxOfLanes(Floats(), tops[r]);
    for (int64_t begin = 0; begin < columns; begin += kChunk) {
      const int64_t end = std::min(begin + kChunk, columns);
      Vector parts[kRows];
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) parts[r] = Zeros();
      for (i = begin; i + kLanes <= end; i += kLanes) StoreWeights(i, kLanes, tops, parts);
      if (i < end) StoreWeights(i, end - i, tops, parts);
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) totals[r] += Sum(parts[r]);
    }
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      sums[r] = static_cast<float>(totals[r]);
      largest[r] = hn::GetLane(tops[r]);
    }
  }

 private:
  HWY_INLINE void StoreScores(int64_t i, int64_t count, Vector (&tops)[kRows]) const {
    Vector z[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) z[r] = hn::Mul(Load(inputs_[r] + i, count), Splat(scale_));
    for (int mask = 0; mask < mask_count_; ++mask) {
      ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) z[r] = hn::Add(z[r], Load(masks_[mask][r] + i, count));
    }
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      if (!plain_) Store(z[r], outputs_[r] + i, count);
      tops[r] = hn::Max(tops[r], FirstOr(z[r], count, Splat(-kInfinity)));
    }
  }

  HWY_INLINE void StoreWeights(int64_t i, int64_t count, const Vector (&tops)[kRows], Vector (&sums)[kRows]) const {
    Vector weights[kRows];
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      if (plain_) __builtin_prefetch(inputs_[r] + i + ahead_, 0, 2);
      weights[r] = FirstOr(SoftmaxWeight(hn::Sub(Load((plain_ ? inputs_[r] : outputs_[r]) + i, count), tops[r])), count,
                           Zeros());
      sums[r] = hn::Add(sums[r], weights[r]);
    }
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) Store(weights[r], outputs_[r] + i, count);
  }

  float scale_;
  int mask_count_;
  bool plain_;  // Whether z is the input. Memory is then read and written while the exponentials are computed.
  int64_t ahead_;
  const float* inputs_[kRows] = {};
  float* outputs_[kRows] = {};
  const float* masks_[Scores::kMostMasks][kRows] = {};
};

void ExpRows(const Scores& scores, float* sums, float* largest) {
  int64_t row = 0;
  for (; row + kGroupRows <= scores.rows; row += kGroupRows)
    ScoreGroup<kGroupRows>(scores, row).Run(scores.columns, sums + row, largest + row);
  for (; row < scores.rows; ++row) ScoreGroup<1>(scores, row).Run(scores.columns, sums + row, largest + row);
}

template <int kVectors>
HWY_INLINE void ScaleRows(const Vector (&factors)[kVectors], float* data, int64_t rows) {
  for (; rows > 0; --rows) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v, data += kLanes) Store(hn::Mul(Load(data), factors[v]), data);
  }
}

template <int kVectors = kTileVectors>
void ScaleLanes(const float* factors, float* data, int64_t rows, int64_t columns) {
  if constexpr (kVectors > 1) {
    if (columns < kVectors * kLanes) return ScaleLanes<kVectors - 1>(factors, data, rows, columns);
  }
  Vector held[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) held[v] = Load(factors + v * kLanes);
  ScaleRows(held, data, rows);
}

// Stores z, and raises `tops` to its maxima.
template <int kVectors>
HWY_INLINE void MaskLanes(const LaneScores& scores, Vector (&tops)[kVectors]) {
  const int64_t last_lanes = scores.queries - (kVectors - 1) * kLanes;
  float* row = scores.data;
  for (int64_t key = 0; key < scores.keys; ++key, row += kVectors * kLanes) {
    Vector z[kVectors];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) z[v] = hn::Mul(Load(row + v * kLanes), Splat(scores.scale));
    for (int index = 0; index < scores.mask_count; ++index) {
      const LaneScores::Mask& mask = scores.masks[index];
      const float* from = mask.data + key * mask.pitch;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        z[v] = hn::Add(z[v],
                       mask.uniform ? Splat(*from) : Load(from + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes));
      }
    }
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      Store(z[v], row + v * kLanes);
      tops[v] = hn::Max(tops[v], z[v]);
    }
  }
}

template <int kVectors = kTileVectors>
void ExpLanes(const LaneScores& description) {
  if constexpr (kVectors > 1) {
    if (description.queries <= (kVectors - 1) * kLanes) return ExpLanes<kVectors - 1>(description);
  }
  const LaneScores scores = description;
  Vector tops[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) tops[v] = Load(scores.largest + v * kLanes);
  MaskLanes(scores, tops);
  Vector sums[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Zeros();
  float* row = scores.data;
  for (int64_t key = 0; key < scores.keys; ++key, row += kVectors * kLanes) {
    Vector weights[kVectors];
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      weights[v] = SoftmaxWeight(hn::Sub(Load(row + v * kLanes), tops[v]));
      sums[v] = hn::Add(sums[v], weights[v]);
    }
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) Store(weights[v], row + v * kLanes);
  }
  Vector shrinks[kVectors];
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    shrinks[v] = hn::Mul(SoftmaxWeight(hn::Sub(Load(scores.largest + v * kLanes), tops[v])), Splat(1 / kWeightScale));
    Store(tops[v], scores.largest + v * kLanes);
    Store(hn::MulAdd(Load(scores.sums + v * kLanes), shrinks[v], sums[v]), scores.sums + v * kLanes);
  }
  ScaleRows(shrinks, scores.blends, scores.blend_rows);
}

void AddRoutines(Routines& routines) {
  routines.exp_rows = ExpRows;
  routines.exp_lanes = ExpLanes<>;
  routines.scale_lanes = ScaleLanes<>;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddSoftmaxRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
