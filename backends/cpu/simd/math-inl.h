// Transcendental functions for all of float32's range, infinities and NaN included. Included once for each target.
// The polynomials are minimax fits; each comment gives the interval and the error of the fit.
#if defined(ORTLITE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTLITE_MATH_INL_H
#undef ORTLITE_MATH_INL_H
#else
#define ORTLITE_MATH_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;

// The highest coefficient first. All terms above the linear one form two interleaved chains, which halves the wait.
template <typename... Coefficients>
HWY_INLINE Vector Polynomial(Vector x, Coefficients... coefficients) {
  constexpr int kCount = sizeof...(coefficients);
  const float all[kCount] = {coefficients...};
  Vector sum = Splat(all[0]);
  constexpr int kChained = kCount > 5 ? kCount - 2 : 1;
  if constexpr (kChained > 1) {
    const Vector square = hn::Mul(x, x);
    Vector chains[2] = {sum, Splat(all[1])};
    ORTLITE_UNROLL for (int i = 2; i < kChained; ++i) chains[i % 2] = hn::MulAdd(chains[i % 2], square, Splat(all[i]));
    sum = hn::MulAdd(chains[kChained % 2], x, chains[(kChained - 1) % 2]);
  }
  ORTLITE_UNROLL for (int i = kChained; i < kCount; ++i) sum = hn::MulAdd(sum, x, Splat(all[i]));
  return sum;
}

// exp(x) = result * 2^n, with n in the low bits of `biased`. Adding 1.5 * 2^23 is what rounds.
HWY_INLINE Vector ExpFraction(Vector x, Vector& biased) {
  const Vector rounder = Splat(12582912.0F);
  biased = hn::MulAdd(x, Splat(1.44269504F), rounder);
  const Vector n = hn::Sub(biased, rounder);
  const Vector r = hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
  // |r| <= ln(2) / 2; relative error 9e-8.
  return Polynomial(r, 0.00829032206F, 0.04189811F, 0.166676373F, 0.499991482F, 0.999999707F, 1.0F);
}

// For x in [-87, 87], where the power of two can simply be added to the exponent. Not for NaN.
HWY_INLINE Vector ExpModerate(Vector x) {
  Vector biased;
  const Vector fraction = ExpFraction(x, biased);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(Integers(), biased));
  return hn::BitCast(Floats(), hn::Add(hn::BitCast(Integers(), fraction), exponent));
}

HWY_INLINE Vector PowerOfTwo(hn::Vec<Integers> n) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(n, hn::Set(Integers(), 127))));
}

// Scaling in two steps lets the result overflow, or become denormal, as it should. AVX-512 does it in one.
HWY_INLINE Vector Exp(Vector x) {
  Vector biased;
  const Vector fraction = ExpFraction(AtMost(AtLeast(x, Splat(-105.0F)), Splat(90.0F)), biased);
#if HWY_TARGET == HWY_AVX3
  return Vector{_mm512_maskz_scalef_ps(0xffff, fraction.raw, hn::Sub(biased, Splat(12582912.0F)).raw)};
#else
  const auto n = hn::Sub(hn::BitCast(Integers(), biased), hn::BitCast(Integers(), Splat(12582912.0F)));
  const auto half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(fraction, PowerOfTwo(half)), PowerOfTwo(hn::Sub(n, half)));
#endif
}

// exp(x) - 1 for x <= 0.
HWY_INLINE Vector ExpMinusOne(Vector x) {
  // |x| <= ln(2) / 2; error 3e-9.
  const Vector near = hn::Mul(x, Polynomial(x, 0.0013950594F, 0.00836890989F, 0.0416662044F, 0.166665187F, 0.5F, 1.0F));
  return hn::IfThenElse(hn::Gt(x, Splat(-0.3466F)), near, hn::Sub(Exp(x), Splat(1.0F)));
}

// 1 + exp(-x). The power of two may be infinite, which makes 0 of a sigmoid that would be denormal.
HWY_INLINE Vector InverseSigmoid(Vector x) {
  Vector biased;
  const Vector fraction = ExpFraction(AtMost(AtLeast(hn::Neg(x), Splat(-87.0F)), Splat(89.0F)), biased);
  return hn::MulAdd(fraction, PowerOfTwo(hn::BitCast(Integers(), biased)), Splat(1.0F));
}

HWY_INLINE Vector Sigmoid(Vector x) { return hn::Div(Splat(1.0F), InverseSigmoid(x)); }

// exp(x) * kWeightScale, for x <= 0 or NaN. Its error grows with |x| no faster than that of x itself. It is 0 where
// exp(x) rounds to that, and is never denormal, so products with it stay fast.
HWY_INLINE Vector SoftmaxWeight(Vector x) {
  const Vector rounder = Splat(12582912.0F + 127 + kWeightExponent);
  const Vector biased = hn::MulAdd(x, Splat(1.44269504F), rounder);
  const Vector r = hn::MulAdd(x, Splat(1.44269504F), hn::Sub(rounder, biased));
  // 2^r for |r| <= 1/2; relative error 9e-8.
  const Vector fraction = hn::MulAdd(
      Polynomial(r, 0.0013264739F, 0.00967155437F, 0.0555073411F, 0.240222415F, 0.693146977F), r, Splat(1.0F));
  const Vector power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), biased)));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-104.0F)), hn::Mul(fraction, power));
}

HWY_INLINE Vector Tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  // |x| <= 0.625; relative error 4e-9.
  const Vector series = Polynomial(square, -0.00571702861F, 0.0206505722F, -0.0537434933F, 0.133314912F, -0.333332839F);
  const Vector near = hn::MulAdd(hn::Mul(series, square), x, x);
  const Vector grown = ExpModerate(AtMost(hn::Add(size, size), Splat(40.0F)));
  const Vector far = hn::Sub(Splat(1.0F), hn::Div(Splat(2.0F), hn::Add(grown, Splat(1.0F))));
  return hn::CopySign(hn::IfThenElse(hn::Gt(size, Splat(0.625F)), far, near), x);
}

// The normal distribution's mass beyond `size` >= 0. From 6 on, and for NaN, it is 0.
HWY_INLINE Vector NormalTail(Vector size) {
  // The logarithm on [0, 6]; error of the result 7e-8.
  const Vector logarithm = Polynomial(size, -4.57749861e-07F, 8.13109922e-06F, -3.3736715e-05F, -0.000330960497F,
                                      0.00520433686F, -0.0365952984F, -0.318233692F, -0.797892736F, -0.693147044F);
  return hn::IfThenElseZero(hn::Lt(size, Splat(6.0F)), ExpModerate(logarithm));
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector size = hn::Abs(x);
  // |x| <= 0.75; relative error 2e-9.
  const Vector near = hn::Mul(x, Polynomial(hn::Mul(x, x), -0.000676109585F, 0.00511598187F, -0.0268354347F,
                                            0.11283393F, -0.376126199F, 1.12837917F));
  const Vector far = hn::MulAdd(NormalTail(hn::Mul(size, Splat(1.41421356F))), Splat(-2.0F), Splat(1.0F));
  return hn::IfThenElse(hn::Gt(size, Splat(0.75F)), hn::CopySign(far, x), near);
}

HWY_INLINE Vector Gelu(Vector x) {
  const Vector tail = NormalTail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Zeros()), tail, hn::Sub(Splat(1.0F), tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
HWY_INLINE Vector GeluTanh(Vector x) {
  return hn::Div(x, InverseSigmoid(hn::Mul(x, Polynomial(hn::Mul(x, x), 0.0713548163F, 1.59576912F))));
}

}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
