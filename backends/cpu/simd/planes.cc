#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/planes.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/planes.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// Of the last vector, `count` lanes exist.
template <int kVectors>
HWY_INLINE void StoreFinished(Vector (&values)[kVectors], const PlaneRun& run, int64_t at, int64_t count,
                              const PlaneEpilogue& epilogue) {
  ORTLITE_UNROLL for (Vector& value : values) {
    value = hn::MulAdd(hn::Sub(value, Splat(epilogue.centre)), Splat(epilogue.scale), Splat(epilogue.bias));
  }
  if (run.addend != nullptr) {
    ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      values[v] = hn::Add(values[v], Load(run.addend + at + v * kLanes, v + 1 < kVectors ? kLanes : count));
    }
  }
  if (epilogue.activation == RegisterEpilogue::Activation::kClamp) {
    ORTLITE_UNROLL for (Vector& value : values) value =
        AtMost(AtLeast(value, Splat(epilogue.low)), Splat(epilogue.high));
  } else if (epilogue.activation == RegisterEpilogue::Activation::kLeaky) {
    ORTLITE_UNROLL for (Vector& value : values) value = Leaky(value, Splat(epilogue.slope));
  }
  ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    Store(values[v], run.output + at + v * kLanes, v + 1 < kVectors ? kLanes : count);
  }
}

void Finish(const float* input, const PlaneRun& results, const PlaneEpilogue& parameters) {
  const PlaneRun run = results;
  const PlaneEpilogue epilogue = parameters;
  int64_t at = 0;
  for (; at + 4 * kLanes <= run.count; at += 4 * kLanes) {
    Vector values[4];
    ORTLITE_UNROLL for (int v = 0; v < 4; ++v) values[v] = Load(input + at + v * kLanes);
    StoreFinished(values, run, at, kLanes, epilogue);
  }
  for (; at < run.count; at += kLanes) {
    Vector value[1] = {Load(input + at, run.count - at)};
    StoreFinished(value, run, at, run.count - at, epilogue);
  }
}

// From `at` on, in groups of kVectors while those are filled, and then of half as many.
template <int kVectors>
HWY_INLINE void FilterFrom(int64_t at, const float* input, std::span<const PlaneTap> taps, const float* weights,
                           const PlaneRun& run, const PlaneEpilogue& epilogue) {
  for (; run.count - at > (kVectors - 1) * kLanes; at += kVectors * kLanes) {
    Vector sums[kVectors];
    ORTLITE_UNROLL for (Vector& sum : sums) sum = Zeros();
    for (const PlaneTap tap : taps) {
      const Vector weight = Splat(weights[tap.weight]);
      const float* from = input + at + tap.offset;
      ORTLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::MulAdd(Load(from + v * kLanes), weight, sums[v]);
    }
    StoreFinished(sums, run, at, run.count - at - (kVectors - 1) * kLanes, epilogue);
  }
  if constexpr (kVectors > 1) FilterFrom<kVectors / 2>(at, input, taps, weights, run, epilogue);
}

void Filter(const float* input, std::span<const PlaneTap> taps, const float* weights, const PlaneRun& run,
            const PlaneEpilogue& epilogue) {
  FilterFrom<8>(0, input, taps, weights, PlaneRun(run), PlaneEpilogue(epilogue));
}

const PlaneRoutines& Table() {
  static constexpr PlaneRoutines kRoutines{Finish, Filter};
  return kRoutines;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/planes.h"

namespace ortlite::cpu {

const PlaneRoutines& PlaneRoutinesFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Table)(); }

}  // namespace ortlite::cpu
#endif
