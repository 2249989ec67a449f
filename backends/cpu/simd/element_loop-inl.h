// Makes an ElementRoutine of what a function does to one element. The compiler vectorizes it, since Highway lacks most
// conversions between lanes of different widths. Included once for each target.
//
// A body is a struct with a call operator, which may derive from Parameters. If its vector form covers only some
// arguments, it also has Covers(...) to tell which, and InGeneral(...), which gives the same for those.
#if defined(ORTLITE_ELEMENT_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_ELEMENT_LOOP_INL_H
#undef ORTLITE_ELEMENT_LOOP_INL_H
#else
#define ORTLITE_ELEMENT_LOOP_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "backends/cpu/simd/element_routines.h"

// No round of the next loop reads what another writes.
#undef ORTLITE_INDEPENDENT
#if HWY_COMPILER_CLANG
#define ORTLITE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave(disable) unroll(disable)")
#else
#define ORTLITE_INDEPENDENT _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

using Flag = uint8_t;  // A bool. Any value but 0 is true.

struct Parameters {
  float alpha = 0;
  float beta = 0;
};

template <typename Body>
inline constexpr bool kIsPartial = requires { &Body::Covers; };

template <typename T>
struct Source {
  const T* data;
  int64_t mask;

  HWY_INLINE const T* At(int64_t index) const { return data + (index & mask); }
};

// Groups have a fixed length, so that the vectorized loop needs no remainder of its own.
template <int kGroup, typename Body, typename Out, typename... In>
HWY_INLINE bool MapGroup(Body body, Out* output, const In*... inputs) {
  if constexpr (kIsPartial<Body>) {
    uint32_t uncovered = 0;
    for (int i = 0; i < kGroup; ++i) uncovered |= Body::Covers(inputs[i]...) ? 0 : 1;
    if (uncovered != 0) return false;
  }
  ORTLITE_INDEPENDENT for (int i = 0; i < kGroup; ++i) output[i] = body(inputs[i]...);
  return true;
}

template <typename Body, typename Out, typename... In>
HWY_INLINE void MapSources(Body body, Out* output, int64_t count, Source<In>... inputs) {
  constexpr int kGroup = std::min({sizeof(Out), sizeof(In)...}) == 1 || kIsPartial<Body> ? kScalarCopies : 32;
  // The last group overlaps the one before, unless that has overwritten its arguments.
  const bool in_place = ((static_cast<const void*>(inputs.data) == output) || ...);
  const int64_t grouped = in_place || count < kGroup ? count & -kGroup : count;
  for (int64_t next = 0; next < count; next += kGroup) {
    if (HWY_LIKELY(next < grouped)) {
      next = std::min(next, grouped - kGroup);
      if (MapGroup<kGroup>(body, output + next, inputs.At(next)...)) continue;
    }
    for (int64_t i = next; i < std::min(next + kGroup, count); ++i) {
      if constexpr (kIsPartial<Body>) {
        output[i] = Body::InGeneral(*inputs.At(i)...);
      } else {
        output[i] = body(*inputs.At(i)...);
      }
    }
  }
}

template <typename Body, typename Signature = decltype(&Body::operator())>
struct ElementLoop;

template <typename Body, typename Out, typename... In>
struct ElementLoop<Body, Out (Body::*)(In...) const> {
  static void Run(const ElementCall& call) { RunOn(call, std::index_sequence_for<In...>()); }

  template <size_t... kSlots>
  static HWY_INLINE void RunOn(const ElementCall& call, std::index_sequence<kSlots...> /*all*/) {
    Body body{};
    if constexpr (std::is_base_of_v<Parameters, Body>) body = {{call.alpha, call.beta}};
    MapSources(body, static_cast<Out*>(call.output), call.count,
               Source<In>{static_cast<const In*>(call.arguments[kSlots].data), call.arguments[kSlots].mask}...);
  }
};

template <typename Body>
inline constexpr ElementRoutine* kLoop = &ElementLoop<Body>::Run;

// The loop for `dtype`, if it is one of `Types`.
template <template <typename> class Body, typename... Types>
ElementRoutine* LoopAmong(DType dtype) {
  ElementRoutine* found = nullptr;
  ((found = dtype == kDTypeOf<Types> ? kLoop<Body<Types>> : found), ...);
  return found;
}

// For a body to which only the bits of an element matter.
template <template <typename> class Body>
ElementRoutine* LoopByWidth(DType dtype) {
  const int bits = BitWidth(dtype);
  if (bits <= 16) return bits == 8 ? kLoop<Body<uint8_t>> : bits == 16 ? kLoop<Body<uint16_t>> : nullptr;
  return bits == 32 ? kLoop<Body<uint32_t>> : bits == 64 ? kLoop<Body<uint64_t>> : nullptr;
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
