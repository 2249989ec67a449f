#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/linear_attention.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include "backends/cpu/simd/linear_attention.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// The columns of a state do not depend on each other. A strip of them keeps its sums in registers, and is still in the
// first-level cache for its second pass. Each of its vectors has `count` lanes.
template <int kVectors>
HWY_INLINE void AdvanceStrip(const StateStep& step, int64_t column, int64_t count) {
  Vector sums[kVectors];
  const auto clear = [&]() HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (Vector& sum : sums) sum = Zeros();
  };
  const auto add_row = [&](const float* state, int64_t row, float weight) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i)
      sums[i] = hn::MulAdd(Splat(weight), Load(state + row * step.columns + column + i * kLanes, count), sums[i]);
  };
  const auto put = [&](int64_t reader) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i)
      Store(hn::Mul(sums[i], Splat(step.scale)), step.results + reader * step.columns + column + i * kLanes, count);
  };

  clear();
  for (int64_t row = 0; step.beta != nullptr && row < step.rows; ++row)
    add_row(step.past, row, step.key[row] * step.decays[row]);
  Vector deltas[kVectors];
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    const Vector value = Load(step.value + column + i * kLanes, count);
    deltas[i] = step.beta == nullptr ? value : hn::Mul(Splat(*step.beta), hn::Sub(value, sums[i]));
  }

  clear();
  for (int64_t row = 0; row < step.rows; ++row) {
    const Vector decay = Splat(step.decays[row]);
    const Vector key = Splat(step.key[row]);
    const Vector query = Splat(step.queries[row]);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const int64_t place = row * step.columns + column + i * kLanes;
      const Vector element = hn::MulAdd(key, deltas[i], hn::Mul(decay, Load(step.past + place, count)));
      Store(element, step.present + place, count);
      sums[i] = hn::MulAdd(query, element, sums[i]);
    }
  }
  put(0);

  for (int64_t reader = 1; reader < step.readers; ++reader) {
    clear();
    for (int64_t row = 0; row < step.rows; ++row) add_row(step.present, row, step.queries[reader * step.rows + row]);
    put(reader);
  }
}

void Advance(const StateStep& description) {
  const StateStep step = description;
  int64_t column = 0;
  for (; column + 4 * kLanes <= step.columns; column += 4 * kLanes) AdvanceStrip<4>(step, column, kLanes);
  for (; column < step.columns; column += kLanes) AdvanceStrip<1>(step, column, step.columns - column);
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/linear_attention.h"

namespace ortlite::cpu {

AdvanceState* AdvanceStateFor(Isa isa) { return ORTLITE_FOR_ISA(isa, Advance); }

}  // namespace ortlite::cpu
#endif
