// Casts between bool, the integers of whole bytes and the floats of 16 bits or more.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise_casts.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/element_loop-inl.h"
#include "backends/cpu/simd/halves-inl.h"
#include "backends/cpu/simd/narrow_float16.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// Before AVX-512, x86 converts vectors only between floats and int32.
constexpr bool kConvertsInt64 = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

template <typename From, typename To>
struct Convert {
  To operator()(From x) const { return static_cast<To>(x); }  // NOLINT(bugprone-signed-char-misuse): a number.
};

template <typename From, typename To>
struct ConvertLong {
  static bool Covers(From x) {
    return static_cast<uint64_t>(x) + (std::is_signed_v<From> ? 1U << 31 : 0) <
           (std::is_signed_v<From> ? 1ULL << 32 : 1U << 31);
  }
  To operator()(From x) const { return static_cast<To>(static_cast<int32_t>(x)); }
  static To InGeneral(From x) { return static_cast<To>(x); }
};

// NaN gives 0. Integers of 32 and 64 bits saturate, and shorter ones take the low bits of the saturated int64.
template <typename From, typename To>
struct Truncate {
  using Saturating = std::conditional_t<sizeof(To) < 4, int64_t, To>;

  static bool Covers(From x) { return std::abs(x) < From{0x1p31}; }

  To operator()(From x) const {
    const auto whole = static_cast<int32_t>(x);
    return static_cast<To>(std::is_unsigned_v<Saturating> && whole < 0 ? 0 : whole);
  }

  static To InGeneral(From x) {
    using Limits = std::numeric_limits<Saturating>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(x >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<Saturating>(x));
  }
};

template <typename From>
struct ToFlag {
  Flag operator()(From x) const { return x != 0; }
};
template <typename To>
struct FromFlag {
  To operator()(Flag x) const { return x != 0 ? 1 : 0; }
};

// The bits of a float32 that rounds to fewer bits as the number itself would: an inexact one is made odd.
HWY_INLINE uint32_t BitsForNarrowing(float x) { return std::bit_cast<uint32_t>(x); }
HWY_INLINE uint32_t BitsForNarrowing(double x) {
  const auto nearest = static_cast<float>(x);
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return toward_zero | (nearest != x ? 1 : 0);
}

constexpr uint32_t kSignBit = 0x80000000;
constexpr uint32_t kInfinityBits = 0x7f800000;

// Adding just under half a step, and the last bit that stays, rounds to nearest even.
template <int kDropped>
HWY_INLINE uint32_t RoundedOff(uint32_t bits) {
  return (bits + ((1U << (kDropped - 1)) - 1) + ((bits >> kDropped) & 1)) >> kDropped;
}

template <typename From>
struct ToBfloat16 {
  uint16_t operator()(From x) const {
    const uint32_t bits = BitsForNarrowing(x);
    return (bits & ~kSignBit) > kInfinityBits ? (bits >> 16) | 0x40 : RoundedOff<16>(bits);
  }
};

template <typename From>
struct ToFloat16 {
  uint16_t operator()(From x) const {
    const uint32_t bits = BitsForNarrowing(x);
    const uint32_t size = bits & ~kSignBit;
    const uint32_t normal = RoundedOff<13>(size - ((127U - 15) << 23));
    // The step of a float32 near 0.5 is that of a denormal float16.
    const uint32_t denormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    const uint32_t finite = size < std::bit_cast<uint32_t>(0x1p-14F) ? denormal : normal < 0x7c00 ? normal : 0x7c00;
    return (size > kInfinityBits ? 0x7e00 : finite) | ((bits & kSignBit) >> 16);
  }
};

#if ORTLITE_CONVERTS_FLOAT16
void NarrowToFloat16(const ElementCall& call) {
  constexpr Isa kIsa = HWY_TARGET == HWY_AVX3 ? Isa::kAvx512 : HWY_TARGET == HWY_AVX2 ? Isa::kAvx2 : Isa::kNeon;
  const auto* from = static_cast<const float*>(call.arguments[0].data);
  const int64_t step = call.arguments[0].mask == 0 ? kScalarCopies : call.count;
  for (int64_t i = 0; i < call.count; i += step)
    NarrowFloat16For(kIsa)(from, static_cast<uint16_t*>(call.output) + i, std::min(step, call.count - i));
}
#else
void NarrowToFloat16(const ElementCall& call) { kLoop<ToFloat16<float>>(call); }
#endif

template <DType kType>
void WidenHalves(const ElementCall& call) {
  const Source<uint16_t> from{static_cast<const uint16_t*>(call.arguments[0].data), call.arguments[0].mask};
  auto* to = static_cast<float*>(call.output);
  const int64_t count = call.count;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    Store(LoadWidened<kType>(reinterpret_cast<const std::byte*>(from.At(i))), to + i);
  if (i < count)
    Store(LoadWidened<kType>(reinterpret_cast<const std::byte*>(from.At(i)), count - i), to + i, count - i);
}

template <typename From>
struct Casts {
  // Only widening asks for the sign.
  template <typename To>
  using ToInteger = Convert<std::conditional_t<(sizeof(To) > sizeof(From)), From, hwy::MakeUnsigned<From>>, To>;

  template <typename To>
  using ToFloat = std::conditional_t<std::is_integral_v<From> && sizeof(From) == 8 && !kConvertsInt64,
                                     ConvertLong<From, To>, Convert<From, To>>;

  // A short integer has the same bits with a sign and without.
  template <typename To>
  using Truncated = Truncate<From, std::conditional_t<(sizeof(To) < 4), hwy::MakeUnsigned<To>, To>>;

  static ElementRoutine* Find(DType to) {
    if (!kIntegerTypes.Has(to)) return LoopAmong<ToFloat, float, double>(to);
    if constexpr (std::is_integral_v<From>) {
      return LoopByWidth<ToInteger>(to);
    } else {
      return LoopAmong<Truncated, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(to);
    }
  }
};

template <typename... Froms>
ElementRoutine* FindAmong(DType from, DType to) {
  ElementRoutine* found = nullptr;
  ((found = from == kDTypeOf<Froms> ? Casts<Froms>::Find(to) : found), ...);
  return found;
}

ElementRoutine* Find(DType from, DType to) {
  using enum DType;
  if (from == kFloat16) return to == kFloat32 ? WidenHalves<kFloat16> : nullptr;
  if (from == kBfloat16) return to == kFloat32 ? WidenHalves<kBfloat16> : nullptr;
  if (to == kFloat16) return from == kFloat32 ? NarrowToFloat16 : LoopAmong<ToFloat16, double>(from);
  if (to == kBfloat16) return LoopAmong<ToBfloat16, float, double>(from);
  if (to == kBool) return kIntegerTypes.Has(from) ? LoopByWidth<ToFlag>(from) : LoopAmong<ToFlag, float, double>(from);
  if (from == kBool) return kIntegerTypes.Has(to) ? LoopByWidth<FromFlag>(to) : LoopAmong<FromFlag, float, double>(to);
  return FindAmong<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float, double>(from, to);
}

template <typename T>
void Spread(const void* from, int64_t pitch, void* output, int64_t rows, int64_t columns) {
  const hn::ScalableTag<T> tag;
  static_assert(hn::MaxLanes(tag) * sizeof(T) <= kSpreadExcess);
  T* to = static_cast<T*>(output);
  for (int64_t row = 0; row < rows; ++row, to += columns) {
    T element;
    std::memcpy(&element, static_cast<const T*>(from) + row * pitch, sizeof(T));
    const auto value = hn::Set(tag, element);
    for (int64_t column = 0; column < columns; column += hn::MaxLanes(tag)) hn::StoreU(value, tag, to + column);
  }
}

SpreadRoutine* FindSpread(int64_t bytes) {
  return bytes == 1   ? Spread<uint8_t>
         : bytes == 2 ? Spread<uint16_t>
         : bytes == 4 ? Spread<uint32_t>
                      : Spread<uint64_t>;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/element_routines.h"

namespace ortlite::cpu {

ElementRoutine* CastRoutine(Isa isa, DType from, DType to) { return ORTLITE_FOR_ISA(isa, Find)(from, to); }

SpreadRoutine* SpreadRoutineFor(Isa isa, int64_t element_bytes) {
  return ORTLITE_FOR_ISA(isa, FindSpread)(element_bytes);
}

}  // namespace ortlite::cpu
#endif
