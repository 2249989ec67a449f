// Bytes that each take a lane of 32 bits. Included once for each target.
#if defined(ORTLITE_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_BYTES_INL_H
#undef ORTLITE_BYTES_INL_H
#else
#define ORTLITE_BYTES_INL_H
#endif

#include "backends/cpu/simd/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

using Uint8s = hn::Rebind<uint8_t, Floats>;

// The first `count` bytes, or a whole vector of them, each ^ flip and widened to a lane.
HWY_INLINE IntVector LoadUint8(const uint8_t* from, int64_t count, uint8_t flip) {
  auto bytes = hn::Zero(Uint8s());
  if (HWY_LIKELY(count >= kLanes)) {
    bytes = hn::LoadU(Uint8s(), from);
  } else {
#if HWY_TARGET == HWY_AVX3
    bytes = hn::MaskedLoad(hn::FirstN(Uint8s(), count), Uint8s(), from);
#else
    uint8_t lanes[kLanes] = {};
    std::memcpy(lanes, from, count);
    bytes = hn::LoadU(Uint8s(), lanes);
#endif
  }
  return hn::PromoteTo(Ints(), hn::Xor(bytes, hn::Set(Uint8s(), flip)));
}

// For numbers within int32. On x86, Highway's conversions spend three more instructions on those beyond it.
HWY_INLINE IntVector Nearest(Vector value) {
#if HWY_TARGET == HWY_AVX3
  return IntVector{_mm512_maskz_cvtps_epi32(0xffff, value.raw)};
#elif HWY_TARGET == HWY_AVX2
  return IntVector{_mm256_cvtps_epi32(value.raw)};
#elif HWY_TARGET == HWY_SSE4
  return IntVector{_mm_cvtps_epi32(value.raw)};
#else
  return hn::NearestInt(value);
#endif
}

// The first `count` bytes, or all.
HWY_INLINE void StoreBytes(hn::Vec<Uint8s> bytes, uint8_t* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, Uint8s(), to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(bytes, hn::FirstN(Uint8s(), count), Uint8s(), to);
#else
  uint8_t lanes[kLanes];
  hn::StoreU(bytes, Uint8s(), lanes);
  std::memcpy(to, lanes, count);
#endif
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
