// Powers, the less usual transcendental functions of float32, and all of float64's.
//
// A vector formula is right for the arguments that it covers. The others go through the C library, one by one.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise_math.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/simd/element_routines.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Lanes = hn::Vec<Tag<T>>;

// A function's values, and the lanes in which they are right.
template <typename T>
struct Partial {
  Lanes<T> values;
  hn::Mask<Tag<T>> covered;
};

template <typename T>
HWY_INLINE Lanes<T> All(double value) {
  return hn::Set(Tag<T>(), static_cast<T>(value));
}

template <typename T>
HWY_INLINE hn::Mask<Tag<T>> Between(Lanes<T> x, double low, double high) {
  return hn::And(hn::Ge(x, All<T>(low)), hn::Le(x, All<T>(high)));
}

template <typename T>
constexpr double kLargest = std::numeric_limits<T>::max();
template <typename T>
constexpr double kBelowOne = 1 - std::numeric_limits<T>::epsilon() / 2;
template <typename T>
constexpr double kLargestExponent = sizeof(T) == 4 ? 88 : 709;
constexpr double kLargestAngle = 10000;  // Highway reduces the argument of a sine exactly only up to a size.

enum class Formula : uint8_t {
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSigmoid,
  kSoftplus,
  kElu,
  kCelu,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kPow,
  // These cover every argument.
  kReciprocal,
  kSqrt,
  kFloor,
  kCeil,
  kRound,
  kSquare,
  kCube,
  kPowerOfHalf,
};

// `y` is the exponent or alpha.
HWY_NOINLINE double OneElement(Formula formula, double x, double y) {
  using enum Formula;
  switch (formula) {
    case kExp:
      return std::exp(x);
    case kExpm1:
      return std::expm1(x);
    case kLog:
      return std::log(x);
    case kLog1p:
      return std::log1p(x);
    case kSigmoid:
      return x < -700 ? std::exp(x) : 1 / (1 + std::exp(-x));  // exp(-x) would overflow.
    case kElu:
      return x < 0 ? y * std::expm1(x) : x;
    case kCelu:
      return x < 0 ? y * std::expm1(x / y) : x;
    case kSin:
      return std::sin(x);
    case kCos:
      return std::cos(x);
    case kTan:
      return std::tan(x);
    case kAsin:
      return std::asin(x);
    case kAcos:
      return std::acos(x);
    case kSinh:
      return std::sinh(x);
    case kCosh:
      return std::cosh(x);
    case kAsinh:
      return std::asinh(x);
    case kAcosh:
      return std::acosh(x);
    case kAtanh:
      return std::atanh(x);
    case kPow:
      return std::pow(x, y);
    default:
      return x;  // The others leave only a NaN uncovered.
  }
}

#if HWY_HAVE_FLOAT64
// (fraction * 2^exponent)^y, for a fraction between sqrt(1/2) and sqrt(2). Taylor's series give it to 3e-10, which
// cannot spoil a power that float32 holds exactly.
HWY_INLINE Lanes<double> PowerOfParts(Lanes<double> fraction, Lanes<double> exponent, Lanes<double> y) {
  const auto one = All<double>(1);
  // log(fraction) = 2 * (s + s^3 / 3 + s^5 / 5 + ...)
  const auto s = hn::Div(hn::Sub(fraction, one), hn::Add(fraction, one));
  const auto square = hn::Mul(s, s);
  auto series = All<double>(2 * std::numbers::log2e / 13);
  ORTLITE_UNROLL for (int power = 11; power > 0; power -= 2) series =
      hn::MulAdd(series, square, All<double>(2 * std::numbers::log2e / power));
  const auto logarithm = hn::Mul(y, hn::MulAdd(series, s, exponent));
  const auto bounded = hn::Min(hn::Max(logarithm, All<double>(-200)), All<double>(200));

  // Adding 1.5 * 2^52 leaves the nearest whole number in the low bits.
  const auto biased = hn::Add(bounded, All<double>(0x1.8p52));
  const auto rest = hn::Mul(hn::Sub(bounded, hn::Sub(biased, All<double>(0x1.8p52))), All<double>(std::numbers::ln2));
  auto grown = All<double>(1.0 / 40320);
  ORTLITE_UNROLL for (const double factorial : {5040, 720, 120, 24, 6, 2, 1, 1}) grown =
      hn::MulAdd(grown, rest, All<double>(1 / factorial));
  const Tag<uint64_t> bits;
  return hn::BitCast(Tag<double>(), hn::Add(hn::BitCast(bits, grown), hn::ShiftLeft<52>(hn::BitCast(bits, biased))));
}

// For a normal, positive x.
HWY_INLINE Vector PowerOfPositive(Vector x, Vector y) {
  const Tag<int32_t> ints;
  const Tag<double> wide;
  const hn::Half<Floats> half;
  const auto bits = hn::BitCast(ints, x);
  const auto whole = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(ints, Splat(std::numbers::sqrt2_v<float> / 2))));
  const Vector fraction = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(whole)));
  const Vector exponent = hn::ConvertTo(Floats(), whole);
  const auto lower =
      PowerOfParts(hn::PromoteTo(wide, hn::LowerHalf(half, fraction)),
                   hn::PromoteTo(wide, hn::LowerHalf(half, exponent)), hn::PromoteTo(wide, hn::LowerHalf(half, y)));
  const auto upper =
      PowerOfParts(hn::PromoteTo(wide, hn::UpperHalf(half, fraction)),
                   hn::PromoteTo(wide, hn::UpperHalf(half, exponent)), hn::PromoteTo(wide, hn::UpperHalf(half, y)));
  return hn::Combine(Floats(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

HWY_INLINE Partial<float> PowerOf(Vector x, Vector y) {
  const auto vanishes = hn::And(hn::Eq(x, Zeros()), hn::Gt(y, Zeros()));
  const Vector size = hn::IfThenZeroElse(vanishes, PowerOfPositive(hn::Abs(x), y));
  const auto whole = hn::Eq(hn::Floor(y), y);
  const Vector half = hn::Mul(y, Splat(0.5F));
  const auto odd = hn::AndNot(hn::Eq(hn::Floor(half), half), whole);
  // Only a whole exponent has a power of a negative base.
  const auto normal =
      Between<float>(hn::IfThenElse(whole, hn::Abs(x), x), std::numeric_limits<float>::min(), kLargest<float>);
  return {hn::IfThenElse(odd, hn::CopySign(size, x), size),
          hn::And(hn::Or(normal, vanishes), hn::Lt(hn::Abs(y), Splat(kInfinity)))};
}
#endif

template <Formula kFormula, typename T>
HWY_INLINE Partial<T> Evaluate(Lanes<T> x, Lanes<T> y) {
  using enum Formula;
  const Tag<T> tag;
  const auto zero = hn::Zero(tag);
  const auto one = All<T>(1);
  const auto size = hn::Abs(x);
  const auto numbers = hn::Eq(x, x);
  const auto moderate = hn::Le(size, All<T>(kLargestExponent<T>));
  const auto angles = hn::Le(size, All<T>(kLargestAngle));
  if constexpr (kFormula == kExp) return {hn::Exp(tag, x), hn::Le(x, All<T>(kLargestExponent<T>))};
  if constexpr (kFormula == kExpm1) return {hn::CopySign(hn::Expm1(tag, x), x), moderate};
  if constexpr (kFormula == kLog) return {hn::Log(tag, x), Between<T>(x, std::numeric_limits<T>::min(), kLargest<T>)};
  if constexpr (kFormula == kLog1p) return {hn::Log1p(tag, x), Between<T>(x, -kBelowOne<T>, kLargest<T>)};
  if constexpr (kFormula == kSigmoid) {
    return {hn::Div(one, hn::Add(one, hn::Exp(tag, hn::Neg(x)))), hn::Ge(x, All<T>(-kLargestExponent<T>))};
  }
  if constexpr (kFormula == kSoftplus) {
    return {hn::Add(hn::Max(x, zero), hn::Log1p(tag, hn::Exp(tag, hn::Neg(size)))), numbers};
  }
  if constexpr (kFormula == kElu || kFormula == kCelu) {
    const auto exponent = kFormula == kCelu ? hn::Div(x, y) : x;
    return {hn::IfThenElse(hn::Lt(x, zero), hn::Mul(y, hn::Expm1(tag, exponent)), x),
            hn::Or(hn::Ge(x, zero), hn::Le(exponent, zero))};
  }
  // Highway's sine loses the sign of -0, and its hyperbolic one halves a denormal number on the way.
  const auto tiny = hn::Lt(size, All<T>(1e-10));
  if constexpr (kFormula == kSin) return {hn::IfThenElse(tiny, x, hn::Sin(tag, x)), angles};
  if constexpr (kFormula == kCos) return {hn::Cos(tag, x), angles};
  if constexpr (kFormula == kTan) return {hn::IfThenElse(tiny, x, hn::Div(hn::Sin(tag, x), hn::Cos(tag, x))), angles};
  if constexpr (kFormula == kAsin) return {hn::Asin(tag, x), hn::Le(size, one)};
  if constexpr (kFormula == kAcos) return {hn::Acos(tag, x), hn::Le(size, one)};
  if constexpr (kFormula == kAtan) return {hn::Atan(tag, x), numbers};
  if constexpr (kFormula == kSinh) return {hn::IfThenElse(tiny, x, hn::Sinh(tag, x)), moderate};
  if constexpr (kFormula == kCosh) {
    const auto grown = hn::Exp(tag, size);
    return {hn::MulAdd(grown, All<T>(0.5), hn::Div(All<T>(0.5), grown)), moderate};
  }
  if constexpr (kFormula == kTanh) return {hn::Tanh(tag, x), numbers};
  if constexpr (kFormula == kAsinh) return {hn::Asinh(tag, x), hn::Le(size, All<T>(kLargest<T>))};
  if constexpr (kFormula == kAcosh) return {hn::Acosh(tag, x), Between<T>(x, 1, kLargest<T>)};
  if constexpr (kFormula == kAtanh) return {hn::Atanh(tag, x), hn::Lt(size, one)};
#if HWY_HAVE_FLOAT64
  if constexpr (kFormula == kPow) return PowerOf(x, y);
#endif
  if constexpr (kFormula == kReciprocal) return {hn::Div(one, x), numbers};
  if constexpr (kFormula == kSqrt) return {hn::Sqrt(x), numbers};
  if constexpr (kFormula == kFloor) return {hn::Floor(x), numbers};
  if constexpr (kFormula == kCeil) return {hn::Ceil(x), numbers};
  if constexpr (kFormula == kRound) return {hn::Round(x), numbers};
  if constexpr (kFormula == kSquare) return {hn::Mul(x, x), numbers};
  if constexpr (kFormula == kCube) return {hn::Mul(hn::Mul(x, x), x), numbers};
  if constexpr (kFormula == kPowerOfHalf) {
    // Unlike the root, it is +0 at -0, and infinite at minus infinity.
    const auto flips = hn::Or(hn::Eq(x, zero), hn::Lt(x, All<T>(-kLargest<T>)));
    return {hn::Sqrt(hn::IfThenElse(flips, size, x)), numbers};
  }
}

// No lane may depend on its neighbours, since the number of threads decides who those are.
template <typename T>
HWY_NOINLINE Lanes<T> Completed(Formula formula, Partial<T> partial, Lanes<T> x, Lanes<T> y) {
  constexpr size_t kCount = hn::MaxLanes(Tag<T>());
  T first[kCount];
  T second[kCount];
  hn::StoreU(x, Tag<T>(), first);
  hn::StoreU(y, Tag<T>(), second);
  for (size_t lane = 0; lane < kCount; ++lane)
    first[lane] = static_cast<T>(OneElement(formula, first[lane], second[lane]));
  return hn::IfThenElse(partial.covered, partial.values, hn::LoadU(Tag<T>(), first));
}

// Elements of the type Stored, which are computed in lanes of T.
template <Formula kFormula, typename Stored, typename T>
struct Vectorized {
  static constexpr int64_t kCount = hn::MaxLanes(Tag<T>());
  using StoredTag = hn::Rebind<Stored, Tag<T>>;

  static HWY_INLINE Lanes<T> LoadAt(const Elements& argument, int64_t index) {
    const auto stored = hn::LoadU(StoredTag(), static_cast<const Stored*>(argument.data) + (index & argument.mask));
    if constexpr (std::is_same_v<Stored, T>) {
      return stored;
    } else {
      return hn::PromoteTo(Tag<T>(), stored);
    }
  }

  static void WholeVectors(const ElementCall& described) {
    const ElementCall call = described;
    for (int64_t i = 0; i < call.count; i += kCount) {
      const auto x = LoadAt(call.arguments[0], i);
      const auto y = kFormula == Formula::kPow ? LoadAt(call.arguments[1], i) : All<T>(call.alpha);
      Partial<T> result = Evaluate<kFormula, T>(x, y);
      if (kFormula < Formula::kReciprocal && !hn::AllTrue(Tag<T>(), result.covered))
        result.values = Completed<T>(kFormula, result, x, y);
      if constexpr (std::is_same_v<Stored, T>) {
        hn::StoreU(result.values, StoredTag(), static_cast<Stored*>(call.output) + i);
      } else {
        hn::StoreU(hn::DemoteTo(StoredTag(), result.values), StoredTag(), static_cast<Stored*>(call.output) + i);
      }
    }
  }
};

// Runs a routine that needs whole vectors of `lanes` elements.
template <typename Stored>
HWY_NOINLINE void WithRemainder(ElementRoutine* routine, int64_t lanes, int arguments, ElementCall call) {
  const int64_t rest = call.count & (lanes - 1);
  const int64_t whole = call.count -= rest;
  routine(call);
  if (rest == 0) return;
  Stored last[2][kMostLanes] = {};
  for (int slot = 0; slot < arguments; ++slot) {
    Elements& argument = call.arguments[slot];
    const Stored* first = static_cast<const Stored*>(argument.data) + (whole & argument.mask);
    for (int64_t lane = 0; lane < lanes; ++lane) last[slot][lane] = first[std::min(lane, rest - 1)];
    argument = {last[slot]};
  }
  Stored* output = static_cast<Stored*>(std::exchange(call.output, last[0])) + whole;
  call.count = lanes;
  routine(call);
  std::copy_n(last[0], rest, output);
}

template <Formula kFormula, typename Stored, typename T = Stored>
void Apply(const ElementCall& call) {
  using Loop = Vectorized<kFormula, Stored, T>;
  WithRemainder<Stored>(Loop::WholeVectors, Loop::kCount, kFormula == Formula::kPow ? 2 : 1, call);
}

template <typename T>
void Power(const ElementCall& call) {
  using enum Formula;
  const auto [bases, exponents, unused] = call.arguments;
  if (exponents.mask == 0) {
    const T exponent = *static_cast<const T*>(exponents.data);
    if (exponent == 2) return Apply<kSquare, T>(call);
    if (exponent == 3) return Apply<kCube, T>(call);
    if (exponent == T{0.5}) return Apply<kPowerOfHalf, T>(call);
    if (exponent == -1) return Apply<kReciprocal, T>(call);
  }
#if HWY_HAVE_FLOAT64
  if constexpr (std::is_same_v<T, float>) return Apply<kPow, float>(call);
#endif
  for (int64_t i = 0; i < call.count; ++i) {
    static_cast<T*>(call.output)[i] = std::pow(static_cast<const T*>(bases.data)[i & bases.mask],
                                               static_cast<const T*>(exponents.data)[i & exponents.mask]);
  }
}

template <typename T>
ElementRoutine* FindInEither(Function function, RareFunction rare) {
  switch (rare) {
    case RareFunction::kCelu:
      return Apply<Formula::kCelu, T>;
#if HWY_HAVE_FLOAT64
    // Near a pole, float32 would lose the cosine's digits.
    case RareFunction::kTan:
      return Apply<Formula::kTan, T, double>;
#endif
    case RareFunction::kAsin:
      return Apply<Formula::kAsin, T>;
    case RareFunction::kAcos:
      return Apply<Formula::kAcos, T>;
    case RareFunction::kSinh:
      return Apply<Formula::kSinh, T>;
    case RareFunction::kCosh:
      return Apply<Formula::kCosh, T>;
    case RareFunction::kAsinh:
      return Apply<Formula::kAsinh, T>;
    case RareFunction::kAcosh:
      return Apply<Formula::kAcosh, T>;
    case RareFunction::kAtanh:
      return Apply<Formula::kAtanh, T>;
    default:
      return function == Function::kPow ? Power<T> : nullptr;
  }
}

#if HWY_HAVE_FLOAT64
ElementRoutine* FindInFloat64(Function function, RareFunction rare) {
  switch (function) {
    case Function::kReciprocal:
      return Apply<Formula::kReciprocal, double>;
    case Function::kSqrt:
      return Apply<Formula::kSqrt, double>;
    case Function::kExp:
      return Apply<Formula::kExp, double>;
    case Function::kExpm1:
      return Apply<Formula::kExpm1, double>;
    case Function::kLog:
      return Apply<Formula::kLog, double>;
    case Function::kLog1p:
      return Apply<Formula::kLog1p, double>;
    case Function::kSin:
      return Apply<Formula::kSin, double>;
    case Function::kCos:
      return Apply<Formula::kCos, double>;
    case Function::kAtan:
      return Apply<Formula::kAtan, double>;
    case Function::kTanh:
      return Apply<Formula::kTanh, double>;
    case Function::kSigmoid:
      return Apply<Formula::kSigmoid, double>;
    case Function::kSoftplus:
      return Apply<Formula::kSoftplus, double>;
    case Function::kFloor:
      return Apply<Formula::kFloor, double>;
    case Function::kCeil:
      return Apply<Formula::kCeil, double>;
    case Function::kRound:
      return Apply<Formula::kRound, double>;
    case Function::kElu:
      return Apply<Formula::kElu, double>;
    default:
      return FindInEither<double>(function, rare);
  }
}
#endif

ElementRoutine* Find(Function function, RareFunction rare, DType dtype) {
#if HWY_HAVE_FLOAT64
  if (dtype == DType::kFloat64) return FindInFloat64(function, rare);
#endif
  return dtype == DType::kFloat32 ? FindInEither<float>(function, rare) : nullptr;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
#include "backends/cpu/simd/element_routines.h"

namespace ortlite::cpu {

ElementRoutine* MathRoutine(Isa isa, Function function, RareFunction rare, DType dtype) {
  return ORTLITE_FOR_ISA(isa, Find)(function, rare, dtype);
}

}  // namespace ortlite::cpu
#endif
