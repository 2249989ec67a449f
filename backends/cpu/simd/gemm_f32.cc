// The register-tiled GEMM in float32, and its relatives for Winograd's products.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_f32.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/gemm_panel-inl.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

struct FloatStep {
  static constexpr int kLeastEvenRows = 1;

  static HWY_INLINE void Add(Vector& sum, Vector a, Vector b) { AddProduct(sum, a, b); }
  static HWY_INLINE Vector Added(Vector sum, Vector a, Vector b) { return hn::MulAdd(a, b, sum); }
};

// With one vector of columns, each broadcast would serve one multiply-add, and broadcasts are slower. So two steps of
// the depth are broadcast together: b[k] and b[k + 1] hold them side by side, for the first and the second half of the
// columns. A square b stays in registers.
template <int kRows>
HWY_INLINE void MultiplyBySquare(const Vector (&b)[kLanes], const float* a, float* output) {
  Vector sums[kRows][2];
  ORTLITE_UNROLL for (int k = 0; k < kLanes; k += 2) {
    ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      uint64_t bits = 0;
      std::memcpy(&bits, a + r * kLanes + k, sizeof(bits));
      const Vector pair = hn::BitCast(Floats(), hn::Set(hn::Repartition<uint64_t, Floats>(), bits));
      ORTLITE_UNROLL for (int half = 0; half < 2; ++half) {
        sums[r][half] = Pinned(k == 0 ? hn::Mul(pair, b[half]) : hn::MulAdd(pair, b[k + half], sums[r][half]));
      }
    }
  }
  ORTLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    Store(hn::Add(hn::ConcatEven(Floats(), sums[r][1], sums[r][0]), hn::ConcatOdd(Floats(), sums[r][1], sums[r][0])),
          output + r * kLanes);
  }
}

void MultiplyBySquares(const PlainProducts& products) {
  constexpr int kRows = 4;
  const hn::RebindToSigned<Floats> integers;
  for (int64_t index = 0; index < products.count; ++index) {
    Vector b[kLanes];
    ORTLITE_UNROLL for (int k = 0; k < kLanes; ++k) {
      const float* rows = products.b + index * products.b_pitch + k / 2 * 2 * kLanes;
      const auto twice = hn::IndicesFromVec(Floats(), hn::ShiftRight<1>(hn::Iota(integers, k % 2 * kLanes)));
      b[k] = hn::OddEven(hn::TableLookupLanes(Load(rows + kLanes), twice), hn::TableLookupLanes(Load(rows), twice));
      __builtin_prefetch(rows + k % 2 * kLanes + products.b_pitch, 0, 2);
    }
    const float* a = products.a.data + index * products.a.point_pitch;
    float* output = products.output.data + index * products.output.point_pitch;
    int64_t row = 0;
    for (; row + kRows <= products.rows; row += kRows) {
      MultiplyBySquare<kRows>(b, a + row * kLanes, output + row * kLanes);
    }
    for (; row < products.rows; ++row) MultiplyBySquare<1>(b, a + row * kLanes, output + row * kLanes);
  }
}

void MultiplyPlain(const PlainProducts& products) {
  if (products.depth == kLanes && products.a.line_pitch == kLanes && products.output.line_pitch == kLanes &&
      !products.accumulate) {
    return MultiplyBySquares(products);
  }
  constexpr int64_t kWidth = kTileVectors * kLanes;
  const TileHeights cut(products.rows);
  const int64_t depth = products.depth;
  const bool listed = products.upcoming != nullptr;
  const int64_t width = std::min(kWidth, products.columns);
  const int64_t step =
      FetchStep(listed ? products.upcoming_floats : depth * width, cut.tiles * (depth / kPass) * kPassFetches);
  const int64_t distance = std::max<int64_t>(depth * width, 64 * kLineFloats);
  Product panel{.a = {.pitch = products.a.line_pitch, .depth = depth},
                .output = {nullptr, products.output.line_pitch},
                .addend = {nullptr, products.output.line_pitch},
                .ahead = {products.a.point_pitch, products.a.point_pitch + depth},
                .fetch_output = products.far};
  for (int64_t index = 0; index < products.count; ++index) {
    panel.a.data = products.a.data + index * products.a.point_pitch;
    for (int64_t column = 0; column < products.columns; column += kWidth) {
      panel.columns = std::min(kWidth, products.columns - column);
      panel.b = products.b + index * products.b_pitch + column * depth;
      panel.output.data = products.output.data + index * products.output.point_pitch + column;
      if (products.accumulate) panel.addend.data = panel.output.data;
      cut.Run(TileRoutinesFor<FloatStep>(panel.columns, depth % kPass == 0), panel,
              {listed ? products.upcoming[index] : panel.b + distance, step, products.far && column == 0 ? kPass : 0});
    }
  }
}

int64_t Exercise(int64_t rounds) {
  constexpr int kSums = kTileRows * kTileVectors;
  static volatile float opaque = 0;
  Vector sums[kSums];
  ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = Splat(opaque);
  const Vector factor = Splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(sums[i], factor, factor);
  }
  Vector total = Zeros();
  ORTLITE_UNROLL for (int i = 0; i < kSums; ++i) total = hn::Add(total, sums[i]);
  return 2 * rounds * kSums * kLanes + static_cast<int64_t>(Sum(total));  // The sum is 0.
}

void AddRoutines(Routines& routines) {
  routines.lanes = kLanes;
  routines.panel_columns = kTileVectors * kLanes;
  routines.tile_rows = kTileRows;
  routines.multiply_panel = MultiplyPanel<FloatStep>;
  routines.multiply_row = MultiplyRow<FloatStep>;
  routines.multiply_plain = MultiplyPlain;
  routines.exercise = Exercise;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddGemmRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
