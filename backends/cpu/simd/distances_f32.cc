#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/distances_f32.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/distances_f32.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

void Distances(const float* row, int64_t features, const float* panel, int64_t count, float* distances) {
  constexpr int kVectors = kLanes == kMostLanes ? 4 : 8;
  for (int64_t point = 0; point < count; point += kVectors * kLanes) {
    Vector sums[kVectors];
    ORTLITE_UNROLL for (int i = 0; i < kVectors; ++i) sums[i] = Zeros();
    for (int64_t feature = 0; feature < features; ++feature) {
      const Vector value = Splat(row[feature]);
      ORTLITE_UNROLL for (int i = 0; i < kVectors; ++i) {
        const Vector difference = hn::Sub(value, Load(panel + feature * kPanelPoints + point + i * kLanes));
        sums[i] = hn::MulAdd(difference, difference, sums[i]);
      }
    }
    ORTLITE_UNROLL for (int i = 0; i < kVectors; ++i) {
      const int64_t first = point + i * kLanes;
      if (first < count) Store(sums[i], distances + first, count - first);
    }
  }
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/distances_f32.h"

namespace ortlite::cpu {

SquaredDistances* SquaredDistancesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Distances); }

}  // namespace ortlite::cpu
#endif
