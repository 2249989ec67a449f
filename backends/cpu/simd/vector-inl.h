// The float vector of the current target, and what all routines do with it. Included once for each target.
#if defined(ORTLITE_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_VECTOR_INL_H
#undef ORTLITE_VECTOR_INL_H
#else
#define ORTLITE_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/simd/relaxed_wasm.h"
#include "backends/cpu/simd/routines.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;

// The products' register tile. V8 keeps a register for itself, and a product apart from its sum costs another.
#if HWY_ARCH_WASM && !defined(__wasm_relaxed_simd__)
inline constexpr int kTileRows = 5;
#else
inline constexpr int kTileRows = 6;
#endif
inline constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A float32 sum runs over at most this many elements before it is added to a double.
inline constexpr int64_t kChunk = 1024;

// A short row is mostly a wait for its sums across the lanes, so several rows go side by side.
inline constexpr int kGroupRows = 4;

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector Zeros() { return hn::Zero(Floats()); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE Vector LoadAndFetch(const float* from, int64_t ahead) {
  __builtin_prefetch(from + ahead, 0, 2);
  return Load(from);
}
HWY_INLINE void Store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE float Sum(Vector value) { return hn::GetLane(hn::SumOfLanes(Floats(), value)); }

// The value, computed at this point. Otherwise GCC reorders an unrolled loop until it runs out of registers.
HWY_INLINE Vector Pinned(Vector value) {
#if defined(__x86_64__) && HWY_COMPILER_GCC_ACTUAL
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

// Left to choose among the instruction's forms, GCC moves the sums between sixteen registers until one spills.
HWY_INLINE void AddProduct(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = Pinned(hn::MulAdd(a, b, sum));
#endif
}

// A pointer of whose origin the optimizer knows nothing, so that it does not derive others that it then has to spill.
template <typename T>
HWY_INLINE T* Opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// The first `count` lanes, or all of them if there are fewer; the others load as zero.
// Only from AVX2 on does a masked access leave the other lanes' memory alone.
HWY_INLINE Vector Load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Load(from);
#if HWY_ARCH_WASM
  if (count < 2) return count < 1 ? Zeros() : Vector{wasm_v128_load32_zero(from)};
  const v128_t pair = wasm_v128_load64_zero(from);
  return Vector{count == 2 ? pair : wasm_v128_load32_lane(from + 2, pair, 2)};
#else
  if constexpr (kLanes >= 8 && !HWY_IS_ASAN) {
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
  } else {
    float lanes[kLanes] = {};
    for (int64_t lane = 0; lane < kLanes - 1; ++lane) {
      if (lane < count) lanes[lane] = from[lane];
    }
    return Load(lanes);
  }
#endif
}

// Stores fewer lanes than the vector has: half of them, then a quarter, and so on, by the bits of `count`.
template <class Tag>
HWY_INLINE void StorePieces(Tag /*tag*/, hn::Vec<Tag> value, float* to, int64_t count) {
  constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2;
  const hn::Half<Tag> half;
  auto rest = hn::LowerHalf(half, value);
  if ((count & kHalf) != 0) {
    hn::StoreU(rest, half, to);
    rest = hn::UpperHalf(half, value);
    to += kHalf;
  }
  if constexpr (kHalf > 1) StorePieces(half, rest, to, count);
}

// AVX2's masked store takes AMD's processors some twenty cycles.
HWY_INLINE void Store(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Store(value, to);
  if constexpr (kLanes >= 16 && !HWY_IS_ASAN) {
    hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
  } else {
    StorePieces(Floats(), value, to, count);
  }
}

HWY_INLINE Vector FirstOr(Vector value, int64_t count, Vector rest) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, rest);
}

// These keep a NaN in `value`; `bound` must not be one. x86 and WebAssembly give their second operand if either is NaN.
inline constexpr bool kSecondOperandWins = HWY_ARCH_X86 || HWY_ARCH_WASM;
HWY_INLINE Vector AtLeast(Vector value, Vector bound) {
  return kSecondOperandWins ? hn::Max(bound, value) : hn::IfThenElse(hn::Lt(value, bound), bound, value);
}
HWY_INLINE Vector AtMost(Vector value, Vector bound) {
  return kSecondOperandWins ? hn::Min(bound, value) : hn::IfThenElse(hn::Gt(value, bound), bound, value);
}

// NaN if either is.
HWY_INLINE Vector Larger(Vector a, Vector b) { return hn::IfThenElse(hn::Eq(b, b), AtLeast(a, b), b); }
HWY_INLINE Vector Smaller(Vector a, Vector b) { return hn::IfThenElse(hn::Eq(b, b), AtMost(a, b), b); }

HWY_INLINE Vector Leaky(Vector value, Vector slope) {
  return hn::IfThenElse(hn::Lt(value, Zeros()), hn::Mul(value, slope), value);
}

HWY_INLINE Vector Activate(Vector value, const RegisterEpilogue& epilogue, int64_t column) {
  if (epilogue.activation == RegisterEpilogue::Activation::kNone) return value;
  if (epilogue.activation == RegisterEpilogue::Activation::kLeaky) return Leaky(value, Load(epilogue.slopes + column));
  return AtMost(AtLeast(value, Splat(epilogue.low)), Splat(epilogue.high));
}

// Activates several vectors of the same columns, with one test of the kind.
template <int kCount>
HWY_INLINE void ActivateAll(Vector (&values)[kCount], const RegisterEpilogue& epilogue, int64_t column) {
  if (epilogue.activation == RegisterEpilogue::Activation::kClamp) {
    const Vector low = Splat(epilogue.low);
    const Vector high = Splat(epilogue.high);
    ORTLITE_UNROLL for (int i = 0; i < kCount; ++i) values[i] = AtLeast(values[i], low);
    if (epilogue.high == kInfinity) return;
    ORTLITE_UNROLL for (int i = 0; i < kCount; ++i) values[i] = AtMost(values[i], high);
  } else if (epilogue.activation == RegisterEpilogue::Activation::kLeaky) {
    const Vector slope = Load(epilogue.slopes + column);
    ORTLITE_UNROLL for (int i = 0; i < kCount; ++i) values[i] = Leaky(values[i], slope);
  }
}

// Applies the epilogue to the vector at `column` of a row of `columns`, and stores it.
HWY_INLINE void StoreWithEpilogue(Vector value, const RegisterEpilogue& epilogue, const float* addend, float* output,
                                  int64_t column, int64_t columns) {
  if (epilogue.scale != nullptr) value = hn::Mul(value, Load(epilogue.scale + column));
  if (epilogue.bias != nullptr) value = hn::Add(value, Load(epilogue.bias + column));
  if (addend != nullptr) value = hn::Add(value, Load(addend + column, columns - column));
  Store(Activate(value, epilogue, column), output + column, columns - column);
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
