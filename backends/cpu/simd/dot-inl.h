// Dot products of small integers, in each DotProduct::Form. Included once for each target.
#if defined(ORTLITE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_DOT_INL_H
#undef ORTLITE_DOT_INL_H
#else
#define ORTLITE_DOT_INL_H
#endif

#include <bit>

#include "backends/cpu/simd/integer_routines.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

using Form = DotProduct::Form;
using Ints = hn::RebindToSigned<Floats>;
using IntVector = hn::Vec<Ints>;

HWY_INLINE IntVector LoadInts(const void* from) { return hn::LoadU(Ints(), static_cast<const int32_t*>(from)); }
HWY_INLINE void StoreInts(IntVector value, void* to) { hn::StoreU(value, Ints(), static_cast<int32_t*>(to)); }

// The instructions are written out, so that they need no target of their own: only a processor that has them gets here.
#if defined(__x86_64__) || defined(__aarch64__)
inline constexpr bool kMayHaveDot = HWY_ARCH_ARM_A64 || kLanes >= 8;
#else
inline constexpr bool kMayHaveDot = false;
#endif

// In each lane, two sums of two products of int8.
HWY_INLINE IntVector PairSums(IntVector data, [[maybe_unused]] IntVector weights) {
#if HWY_TARGET == HWY_AVX3
  data.raw = _mm512_maddubs_epi16(data.raw, weights.raw);
#elif HWY_TARGET == HWY_AVX2
  data.raw = _mm256_maddubs_epi16(data.raw, weights.raw);
#elif HWY_ARCH_X86
  data.raw = _mm_maddubs_epi16(data.raw, weights.raw);
#elif defined(__wasm_relaxed_simd__)
  data.raw = wasm_i16x8_relaxed_dot_i8x16_i7x16(weights.raw, data.raw);
#endif
  return data;
}

template <Form kForm>
HWY_INLINE IntVector AddDots(IntVector sums, IntVector data, IntVector weights) {
  if constexpr (kForm == Form::kWide || kForm == Form::kPairs) {
    const hn::Repartition<int16_t, Ints> halves;
    const auto left = hn::BitCast(halves, kForm == Form::kWide ? data : PairSums(data, weights));
    const auto right = kForm == Form::kWide ? hn::BitCast(halves, weights) : hn::Set(halves, 1);
    IntVector odd = hn::Zero(Ints());
    const IntVector even = hn::ReorderWidenMulAccumulate(Ints(), left, right, hn::Zero(Ints()), odd);
    sums = hn::Add(sums, hn::RearrangeToOddPlusEven(even, odd));
#if defined(__x86_64__)
    asm volatile("" : "+v"(sums.raw));  // As in Pinned.
#endif
  } else {
#if defined(__aarch64__) && defined(__clang__)
    // Within a function, clang 16 heeds no .arch. So this is the encoding of sdot, with the registers' numbers in it.
    asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
        ".equ .Lnumber_of_v\\n, \\n\n\t.endr\n\t"
        ".inst 0x4e809400 | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"
        : "+w"(sums.raw)
        : "w"(data.raw), "w"(weights.raw));
#elif defined(__aarch64__)
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(data.raw), "w"(weights.raw));
#elif HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(data.raw), "x"(weights.raw));
#elif defined(__wasm_relaxed_simd__)
    sums.raw = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(weights.raw, data.raw, sums.raw);
#endif
  }
  return sums;
}

#if defined(__wasm_relaxed_simd__)
// Relaxed SIMD defines its dot products only for data below 128. Beyond that, an engine may take the data as signed or
// as unsigned, and may wrap or saturate a pair's sum, but always does the same. So it is tried on the extremes.
template <Form kForm>
bool IsExact() {
  static constexpr uint8_t kData[] = {1, 127, 128, 129, 255};
  static constexpr int8_t kWeights[] = {-128, -127, -1, 1, 127};
  for (const uint8_t data : *Opaque(&kData)) {
    for (const int8_t weight : *Opaque(&kWeights)) {
      // Form::kPairs never meets two large weights side by side.
      const uint32_t places = kForm == Form::kPairs ? 0x01000001 : 0x01010101;
      const IntVector sums = AddDots<kForm>(hn::Zero(Ints()), hn::Set(Ints(), data * 0x01010101U),
                                            hn::Set(Ints(), static_cast<uint8_t>(weight) * places));
      const int value = kForm == Form::kSigned ? static_cast<int8_t>(data) : data;
      if (!hn::AllTrue(Ints(), hn::Eq(sums, hn::Set(Ints(), std::popcount(places) * value * weight)))) return false;
    }
  }
  return true;
}
#endif

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
