// Bilinear sampling at positions that come from data, with a point in each lane.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sample_f32_bilinear.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/sample-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// NaN gives no weight.
HWY_INLINE void FindNeighbours(const BilinearRule& rule, BilinearRule::Axis axis, Vector coordinates,
                               hn::Vec<Offsets> (&offsets)[2], Vector (&weights)[2]) {
  const Vector size = Splat(static_cast<float>(axis.size));
  const Vector pixels = ToPixels(coordinates, size, rule.align_corners);
  const auto known = hn::Eq(pixels, pixels);
  const Vector position = AtMost(AtLeast(hn::IfThenElseZero(known, pixels), Splat(-2)), size);
  const Vector below = hn::Floor(position);
  const Vector above = hn::Add(below, Splat(1));
  PlaceTap(axis, rule.clamps, known, below, hn::Sub(above, position), offsets[0], weights[0]);
  PlaceTap(axis, rule.clamps, known, above, hn::Sub(position, below), offsets[1], weights[1]);
}

void FindCorners(const BilinearRule& rule, const float* grid, int64_t points, Corners& corners) {
  for (int64_t first = 0; first < points; first += kLanes) {
    const int64_t floats = 2 * (points - first);
    const Vector low = Load(grid + 2 * first, floats);
    const Vector high = floats > kLanes ? Load(grid + 2 * first + kLanes, floats - kLanes) : Zeros();
    hn::Vec<Offsets> columns[2];
    hn::Vec<Offsets> rows[2];
    Vector across[2];
    Vector down[2];
    FindNeighbours(rule, rule.x, hn::ConcatEven(Floats(), high, low), columns, across);
    FindNeighbours(rule, rule.y, hn::ConcatOdd(Floats(), high, low), rows, down);
    ORTLITE_UNROLL for (int corner = 0; corner < 4; ++corner) {
      hn::StoreU(hn::Add(rows[corner / 2], columns[corner % 2]), Offsets(), &corners.offsets[corner][first]);
      Store(hn::Mul(down[corner / 2], across[corner % 2]), &corners.weights[corner][first]);
    }
  }
}

void BlendCornerRuns(const Corners& corners, const float* image, const Rows& output, int64_t points, int64_t channels) {
  for (int64_t point = 0; point < points; ++point) {
    const float* runs[4];
    Vector weights[4];
    ORTLITE_UNROLL for (int corner = 0; corner < 4; ++corner) {
      runs[corner] = image + corners.offsets[corner][point];
      weights[corner] = Splat(corners.weights[corner][point]);
    }
    float* to = output.Row(point);
    for (int64_t i = 0; i < channels; i += kLanes) {
      Vector sum = Splat(-0.0F);
      ORTLITE_UNROLL for (int corner = 0; corner < 4; ++corner) {
        sum = Blended(sum, Load(runs[corner] + i, channels - i), weights[corner]);
      }
      Store(sum, to + i, channels - i);
    }
  }
}

void BlendCornersOfPlane(const Corners& corners, const float* plane, float* output, int64_t points) {
  for (int64_t first = 0; first < points; first += kLanes) {
    Vector sum = Splat(-0.0F);
    ORTLITE_UNROLL for (int corner = 0; corner < 4; ++corner) {
      const Vector values = hn::GatherIndex(Floats(), plane, hn::LoadU(Offsets(), &corners.offsets[corner][first]));
      sum = Blended(sum, values, Load(&corners.weights[corner][first]));
    }
    Store(sum, output + first, points - first);
  }
}

void AddRoutines(Routines& routines) {
  routines.find_corners = FindCorners;
  routines.blend_corner_runs = BlendCornerRuns;
  routines.blend_corners_of_plane = BlendCornersOfPlane;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddSampleBilinearRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
