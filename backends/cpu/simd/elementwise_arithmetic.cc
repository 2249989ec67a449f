// Element-wise functions that are exact: those of integers and bools, comparisons, selections, and float64's
// arithmetic.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise_arithmetic.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <cmath>
#include <limits>

#include "backends/cpu/simd/element_loop-inl.h"
#include "core/error.h"
#include "ops/math/integer_power.h"
#include "ops/math/remainder.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

// The type in which arithmetic on T wraps.
template <typename T>
using Wrapping =
    std::conditional_t<std::is_floating_point_v<T>, T, std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename T>
struct Add {
  T operator()(T a, T b) const { return a + b; }
};
template <typename T>
struct Subtract {
  T operator()(T a, T b) const { return a - b; }
};
template <typename T>
struct Multiply {
  T operator()(T a, T b) const { return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b)); }
};
template <typename T>
struct Negate {
  T operator()(T x) const { return static_cast<T>(-static_cast<Wrapping<T>>(x)); }
};
template <typename T>
struct Absolute {
  T operator()(T x) const {
    if constexpr (std::is_floating_point_v<T>) return std::abs(x);
    return x > 0 || std::is_unsigned_v<T> ? x : Negate<T>()(x);
  }
};
template <typename T>
struct Sign {
  T operator()(T x) const { return x > 0 ? 1 : std::is_signed_v<T> && x <= 0 && x != 0 ? static_cast<T>(-1) : x; }
};
template <typename T>
struct Relu {
  T operator()(T x) const { return x < 0 ? 0 : x; }
};
template <typename T>
struct PRelu {
  T operator()(T x, T slope) const { return x < 0 ? Multiply<T>()(x, slope) : x; }
};
struct LeakyRelu : Parameters {
  double operator()(double x) const { return PRelu<double>()(x, alpha); }
};
template <typename T>
struct Shrink : Parameters {
  T operator()(T x) const { return x < -alpha ? x + beta : x > alpha ? x - beta : 0; }
};

template <typename T>
struct IsNan {
  Flag operator()(T x) const { return std::isnan(x); }
};
template <typename T>
struct IsInf : Parameters {
  Flag operator()(T x) const {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    constexpr T kNever = std::numeric_limits<T>::quiet_NaN();
    return x == (alpha != 0 ? kInfinity : kNever) || x == (beta != 0 ? -kInfinity : kNever);
  }
};

// These give NaN if either argument is.
template <typename T>
struct Max {
  T operator()(T a, T b) const { return a >= b || std::isnan(a) ? a : b; }
};
template <typename T>
struct Min {
  T operator()(T a, T b) const { return a <= b || std::isnan(a) ? a : b; }
};
template <typename T>
struct Clamp {
  T operator()(T x, T low, T high) const {
    const T raised = low > x ? low : x;
    const T clamped = high < raised ? high : raised;
    if constexpr (std::is_floating_point_v<T>) return std::isunordered(low, high) ? low + high : clamped;
    return clamped;
  }
};

template <typename T>
struct Equal {
  Flag operator()(T a, T b) const { return a == b; }
};
template <typename T>
struct Less {
  Flag operator()(T a, T b) const { return a < b; }
};
template <typename T>
struct LessOrEqual {
  Flag operator()(T a, T b) const { return a <= b; }
};
template <typename T>
struct Where {
  T operator()(Flag condition, T a, T b) const { return condition != 0 ? a : b; }
};

struct Threshold {
  float operator()(float x, float least, float otherwise) const { return x > least ? x : otherwise; }
};

struct Not {
  Flag operator()(Flag x) const { return x == 0; }
};
struct And {
  Flag operator()(Flag a, Flag b) const { return a != 0 && b != 0; }
};
struct Or {
  Flag operator()(Flag a, Flag b) const { return a != 0 || b != 0; }
};
template <bool kDiffer>
struct CompareFlags {
  Flag operator()(Flag a, Flag b) const { return ((a != 0) != (b != 0)) == kDiffer; }
};

template <typename T>
struct BitwiseNot {
  T operator()(T x) const { return ~x; }
};
template <typename T>
struct BitwiseAnd {
  T operator()(T a, T b) const { return a & b; }
};
template <typename T>
struct BitwiseOr {
  T operator()(T a, T b) const { return a | b; }
};
template <typename T>
struct BitwiseXor {
  T operator()(T a, T b) const { return a ^ b; }
};

// A count that is negative or too large shifts everything out.
template <typename T>
struct ShiftLeft {
  T operator()(T x, T bits) const {
    constexpr Wrapping<T> kLast = 8 * sizeof(T) - 1;
    const auto count = static_cast<Wrapping<T>>(bits);
    return static_cast<T>((count > kLast ? 0 : static_cast<Wrapping<T>>(x)) << (count & kLast));
  }
};
template <typename T>
struct ShiftRight {
  T operator()(T x, T bits) const {
    constexpr Wrapping<T> kLast = 8 * sizeof(T) - 1;
    const auto count = static_cast<Wrapping<T>>(bits);
    return (count > kLast && std::is_unsigned_v<T> ? 0 : x) >> static_cast<T>(count > kLast ? kLast : count);
  }
};

// No processor divides vectors of integers. But a quotient of two int32 is never rounded to a whole number in float64.
template <typename T>
struct SmallDivision {
  static bool Covers(T a, T b) { return IsSmall(a) && IsSmall(b) && b != 0; }

  // Of a magnitude below 2^31, so that no quotient overflows.
  static bool IsSmall(T x) {
    constexpr Wrapping<T> kMost = std::numeric_limits<int32_t>::max();
    constexpr Wrapping<T> kBelowZero = std::is_signed_v<T> ? kMost : 0;
    return static_cast<Wrapping<T>>(x) + kBelowZero <= kMost + kBelowZero;
  }

  static int32_t Quotient(T a, T b) {
    return static_cast<int32_t>(static_cast<double>(static_cast<int32_t>(a)) / static_cast<int32_t>(b));
  }
};

template <typename T>
struct Divide : SmallDivision<T> {
  T operator()(T a, T b) const { return SmallDivision<T>::Quotient(a, b); }

  static T InGeneral(T a, T b) {
    if (b == 0) Invalid("integer division by zero: {} / 0", a);
    return std::cmp_equal(b, -1) ? Negate<T>()(a) : a / b;
  }
};
struct DivideFloat64 {
  double operator()(double a, double b) const { return a / b; }
};

// Turns a remainder that has the sign of its dividend into one that has the divisor's.
template <typename T>
HWY_INLINE T Floored(T remainder, T divisor) {
  return remainder != 0 && (remainder > 0) != (divisor > 0) ? remainder + divisor : remainder;
}

template <typename T, bool kFloored>
struct Mod : SmallDivision<T> {
  T operator()(T a, T b) const {
    const auto divisor = static_cast<int32_t>(b);
    const int32_t remainder = static_cast<int32_t>(a) - SmallDivision<T>::Quotient(a, b) * divisor;
    return kFloored ? Floored(remainder, divisor) : remainder;
  }

  static T InGeneral(T a, T b) {
    if (b == 0) Invalid("integer division by zero: {} mod 0", a);
    return Remainder(a, b, kFloored);
  }
};

// The product of a float32 and a whole quotient below 2^28 is exact in float64, and so is the remainder.
template <bool kFloored>
struct Mod<float, kFloored> {
  static bool Covers(float a, float b) {
    return std::abs(a) < std::abs(b) * 0x1p28F && std::abs(b) <= std::numeric_limits<float>::max();
  }

  float operator()(float a, float b) const {
    const double whole = static_cast<int32_t>(static_cast<double>(a) / b);
    const auto remainder = static_cast<float>(a - whole * b);
    return kFloored ? std::copysign(Floored(remainder, b), b) : std::copysign(remainder, a);
  }

  static float InGeneral(float a, float b) { return static_cast<float>(Remainder<double>(a, b, kFloored)); }
};

template <typename T>
struct Power {
  static bool Covers(T /*base*/, T exponent) { return static_cast<Wrapping<T>>(exponent) < 4; }

  T operator()(T base, T exponent) const {
    const Multiply<T> times;
    return times((exponent & 1) != 0 ? base : 1, (exponent & 2) != 0 ? times(base, base) : 1);
  }

  static T InGeneral(T base, T exponent) { return static_cast<T>(IntegerPower(base, int64_t{exponent})); }
};

template <typename T>
using TruncatedMod = Mod<T, false>;
template <typename T>
using FlooredMod = Mod<T, std::is_signed_v<T>>;

template <template <typename> class Body, typename... Others>
ElementRoutine* ForSigned(DType dtype) {
  return LoopAmong<Body, int32_t, int64_t, Others...>(dtype);
}
template <template <typename> class Body, typename... Others>
ElementRoutine* ForWide(DType dtype) {
  return ForSigned<Body, uint32_t, uint64_t, Others...>(dtype);
}
template <template <typename> class Body, typename... Others>
ElementRoutine* ForOrdered(DType dtype) {
  return ForWide<Body, int8_t, uint8_t, int16_t, uint16_t, double, Others...>(dtype);
}
// Integers wrap to the same bits whether they have a sign or not.
template <template <typename> class Body, typename... Others>
ElementRoutine* ForSignless(DType dtype) {
  return kIntegerTypes.Has(dtype) ? LoopByWidth<Body>(dtype) : LoopAmong<Body, double, Others...>(dtype);
}

ElementRoutine* FindRare(RareFunction rare, DType dtype) {
  using enum RareFunction;
  switch (rare) {
    case kTruncatedMod:
      return ForWide<TruncatedMod, float>(dtype);
    case kFlooredMod:
      return ForWide<FlooredMod, float>(dtype);
    case kXor:
      return kLoop<CompareFlags<true>>;
    case kBitwiseAnd:
      return LoopByWidth<BitwiseAnd>(dtype);
    case kBitwiseOr:
      return LoopByWidth<BitwiseOr>(dtype);
    case kBitwiseXor:
      return LoopByWidth<BitwiseXor>(dtype);
    case kBitwiseNot:
      return LoopByWidth<BitwiseNot>(dtype);
    case kIsInf:
      return LoopAmong<IsInf, float, double>(dtype);
    case kShiftLeft:
      return ForWide<ShiftLeft>(dtype);
    case kShiftRight:
      return ForWide<ShiftRight>(dtype);
    case kShrink:
      return LoopAmong<Shrink, float, double>(dtype);
    default:
      return nullptr;
  }
}

ElementRoutine* Find(Function function, RareFunction rare, DType dtype) {
  using enum Function;
  switch (function) {
    case kAbs:
      return ForWide<Absolute, double>(dtype);
    case kNeg:
      return ForSigned<Negate, double>(dtype);
    case kSign:
      return ForWide<Sign, double>(dtype);
    case kRelu:
      return ForSigned<Relu, double>(dtype);
    case kLeakyRelu:
      return dtype == DType::kFloat64 ? kLoop<LeakyRelu> : nullptr;
    case kIsNan:
      return LoopAmong<IsNan, float, double>(dtype);
    case kNot:
      return kLoop<Not>;
    case kAdd:
      return ForSignless<Add>(dtype);
    case kSub:
      return ForSignless<Subtract>(dtype);
    case kMul:
      return ForSignless<Multiply>(dtype);
    case kDiv:
      return dtype == DType::kFloat64 ? kLoop<DivideFloat64> : ForWide<Divide>(dtype);
    case kPow:
      return ForSigned<Power>(dtype);
    case kMax:
      return ForOrdered<Max>(dtype);
    case kMin:
      return ForOrdered<Min>(dtype);
    case kPRelu:
      return ForSigned<PRelu, double>(dtype);
    case kEqual:
      return dtype == DType::kBool ? kLoop<CompareFlags<false>> : ForSignless<Equal, float>(dtype);
    case kLess:
      return ForOrdered<Less, float>(dtype);
    case kLessOrEqual:
      return ForOrdered<LessOrEqual, float>(dtype);
    case kAnd:
      return kLoop<And>;
    case kOr:
      return kLoop<Or>;
    case kWhere:
      return LoopByWidth<Where>(dtype);
    default:
      return FindRare(rare, dtype);
  }
}

ElementRoutine* FindClamp(DType dtype) { return ForOrdered<Clamp, float>(dtype); }
ElementRoutine* FindThreshold() { return kLoop<Threshold>; }

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/element_routines.h"

namespace ortlite::cpu {

ElementRoutine* ArithmeticRoutine(Isa isa, Function function, RareFunction rare, DType dtype) {
  return ORTLITE_FOR_ISA(isa, Find)(function, rare, dtype);
}

ElementRoutine* ClampRoutine(Isa isa, DType dtype) { return ORTLITE_FOR_ISA(isa, FindClamp)(dtype); }

ElementRoutine* ThresholdRoutine(Isa isa) { return ORTLITE_FOR_ISA(isa, FindThreshold)(); }

}  // namespace ortlite::cpu
#endif
