// Element-wise functions on runs of floats.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise_f32.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each target.

#if ORTLITE_TARGET_IS_USED
#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>

#include "backends/cpu/simd/halves-inl.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortlite::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE hn::Mask<Floats> Within(Vector x, float low, float high) {
  return hn::And(hn::Ge(x, Splat(low)), hn::Le(x, Splat(high)));
}

HWY_NOINLINE Vector EachLane(Vector x, float (*function)(float)) {
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return Load(lanes);
}

// A vector formula's result in the lanes that it covers, and function(x) in the others. No lane may depend on its
// neighbours, since the number of threads decides who those are.
HWY_INLINE Vector Completed(Vector result, hn::Mask<Floats> covered, Vector x, float (*function)(float)) {
  return hn::AllTrue(Floats(), covered) ? result : hn::IfThenElse(covered, result, EachLane(x, function));
}

// Highway reduces the argument of a sine exactly only up to a size.
constexpr float kLargestAngle = 10000;

template <Function kFunction>
HWY_INLINE Vector Evaluate(Vector x, Vector y, Vector z, Vector alpha, Vector beta) {
  using enum Function;
  const Vector one = Splat(1.0F);
  if constexpr (kFunction == kAbs) return hn::Abs(x);
  if constexpr (kFunction == kNeg) return hn::Neg(x);
  if constexpr (kFunction == kSign) return hn::IfThenElse(hn::Gt(hn::Abs(x), Zeros()), hn::CopySign(one, x), x);
  if constexpr (kFunction == kReciprocal) return hn::Div(one, x);
  if constexpr (kFunction == kSqrt) return hn::Sqrt(x);
  if constexpr (kFunction == kExp) {
    // Both give the same bits, and without AVX-512 the first takes little more than half the instructions.
    const bool moderate = HWY_TARGET != HWY_AVX3 && hn::AllTrue(Floats(), hn::Le(hn::Abs(x), Splat(87.0F)));
    return moderate ? ExpModerate(x) : Exp(x);
  }
  if constexpr (kFunction == kLog) {
    return Completed(hn::Log(Floats(), x),
                     Within(x, std::numeric_limits<float>::min(), std::numeric_limits<float>::max()), x,
                     [](float value) { return std::log(value); });
  }
  if constexpr (kFunction == kExpm1) {
    return hn::IfThenElse(hn::Lt(x, Splat(0.3466F)), ExpMinusOne(x), hn::Sub(Exp(x), one));
  }
  if constexpr (kFunction == kLog1p) {
    return Completed(hn::Log1p(Floats(), x), Within(x, -0.999F, 1e30F), x,
                     [](float value) { return std::log1p(value); });
  }
  if constexpr (kFunction == kSin) {
    return Completed(hn::IfThenElse(hn::Eq(x, Zeros()), x, hn::Sin(Floats(), x)),
                     Within(x, -kLargestAngle, kLargestAngle), x, [](float value) { return std::sin(value); });
  }
  if constexpr (kFunction == kCos) {
    return Completed(hn::Cos(Floats(), x), Within(x, -kLargestAngle, kLargestAngle), x,
                     [](float value) { return std::cos(value); });
  }
  if constexpr (kFunction == kAtan) return hn::Atan(Floats(), x);
  if constexpr (kFunction == kErf) return Erf(x);
  if constexpr (kFunction == kTanh) return Tanh(x);
  if constexpr (kFunction == kSigmoid) return Sigmoid(x);
  if constexpr (kFunction == kSoftplus)
    return hn::Add(AtLeast(x, Zeros()), hn::Log1p(Floats(), Exp(hn::Neg(hn::Abs(x)))));
  if constexpr (kFunction == kFloor) return hn::Floor(x);
  if constexpr (kFunction == kCeil) return hn::Ceil(x);
  if constexpr (kFunction == kRound) return hn::Round(x);
  if constexpr (kFunction == kRelu) return AtLeast(x, Zeros());
  if constexpr (kFunction == kLeakyRelu) return Leaky(x, alpha);
  if constexpr (kFunction == kElu) return hn::IfThenElse(hn::Lt(x, Zeros()), hn::Mul(alpha, ExpMinusOne(x)), x);
  if constexpr (kFunction == kHardSigmoid) return AtLeast(AtMost(hn::MulAdd(alpha, x, beta), one), Zeros());
  if constexpr (kFunction == kGelu) return Gelu(x);
  if constexpr (kFunction == kGeluTanh) return GeluTanh(x);
  if constexpr (kFunction == kAdd) return hn::Add(x, y);
  if constexpr (kFunction == kSub) return hn::Sub(x, y);
  if constexpr (kFunction == kMul) return hn::Mul(x, y);
  if constexpr (kFunction == kDiv) return hn::Div(x, y);
  if constexpr (kFunction == kMax) return Larger(x, y);
  if constexpr (kFunction == kMin) return Smaller(x, y);
  if constexpr (kFunction == kPRelu) return Leaky(x, y);
  if constexpr (kFunction == kWhere) return hn::IfThenElse(hn::Eq(x, Zeros()), z, y);
}

template <Function kFunction, bool kGate>
HWY_INLINE Vector EvaluateOrGate(Vector x, Vector y, Vector z, Vector alpha, Vector beta) {
  if constexpr (kGate && kFunction == Function::kSigmoid) return hn::Div(x, InverseSigmoid(x));
  const Vector result = Evaluate<kFunction>(x, y, z, alpha, beta);
  return kGate ? hn::Mul(x, result) : result;
}

template <Function kFunction, bool kGate = false>
void ApplyFunction(float alpha_value, float beta_value, const Stream* arguments, float* output, int64_t count) {
  const Vector alpha = Splat(alpha_value);
  const Vector beta = Splat(beta_value);
  const Stream x = arguments[0];
  const Stream y = arguments[kFunction >= Function::kAdd ? 1 : 0];
  const Stream z = arguments[kFunction >= Function::kWhere ? 2 : 0];
  int64_t i = 0;
  // Two at a time, so that one's instructions fill the other's waits.
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    Vector results[2];
    ORTLITE_UNROLL for (int half = 0; half < 2; ++half) {
      const int64_t at = i + half * kLanes;
      results[half] = EvaluateOrGate<kFunction, kGate>(Load(x.data + (at & x.mask)), Load(y.data + (at & y.mask)),
                                                       Load(z.data + (at & z.mask)), alpha, beta);
    }
    ORTLITE_UNROLL for (int half = 0; half < 2; ++half) Store(results[half], output + i + half * kLanes);
  }
  for (; i < count; i += kLanes) {
    const int64_t left = count - i;
    Store(EvaluateOrGate<kFunction, kGate>(Load(x.data + (i & x.mask), left), Load(y.data + (i & y.mask), left),
                                           Load(z.data + (i & z.mask), left), alpha, beta),
          output + i, left);
  }
}

// Powers and all that gives a bool are among the routines of element_routines.h.
template <Function kFunction>
constexpr auto LoopOf() -> decltype(&ApplyFunction<Function::kAdd>) {
  using enum Function;
  if constexpr (kFunction == kIsNan || kFunction == kNot || kFunction == kPow ||
                (kFunction >= kEqual && kFunction <= kOr)) {
    return nullptr;
  } else {
    return &ApplyFunction<kFunction>;
  }
}

template <size_t... kFunctions>
constexpr auto FunctionTable(std::index_sequence<kFunctions...> /*all*/) {
  return std::array{LoopOf<static_cast<Function>(kFunctions)>()...};
}

void Apply(Function function, float alpha, float beta, const Stream* arguments, float* output, int64_t count) {
  static constexpr auto kTable = FunctionTable(std::make_index_sequence<static_cast<size_t>(Function::kOther)>());
  kTable[static_cast<size_t>(function)](alpha, beta, arguments, output, count);
}

void ApplyGate(Function function, float alpha, float beta, const Stream* arguments, float* output, int64_t count) {
  if (function == Function::kSigmoid) return ApplyFunction<Function::kSigmoid, true>(0, 0, arguments, output, count);
  ApplyFunction<Function::kHardSigmoid, true>(alpha, beta, arguments, output, count);
}

void WidenFlags(const uint8_t* from, float* to, int64_t count) {
  const hn::Rebind<uint8_t, Floats> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto flags = hn::PromoteTo(Integers(), hn::LoadU(bytes, from + i));
    Store(hn::ConvertTo(Floats(), hn::Min(flags, hn::Set(Integers(), 1))), to + i);
  }
  for (; i < count; ++i) to[i] = std::min<uint8_t>(from[i], 1);
}

void WidenFloat16(const uint16_t* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes)
    Store(LoadWidened<DType::kFloat16>(reinterpret_cast<const std::byte*>(from + i), count - i), to + i, count - i);
}

void AddRoutines(Routines& routines) {
  routines.apply = Apply;
  routines.apply_gate = ApplyGate;
  routines.widen_flags = WidenFlags;
  routines.widen_float16 = WidenFloat16;
}

}  // namespace
}  // namespace ortlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#include <hwy/highway.h>
#if HWY_ONCE
namespace ortlite::cpu {

void AddElementwiseRoutines(Isa isa, Routines& routines) { ORTLITE_FOR_ISA(isa, AddRoutines)(routines); }

}  // namespace ortlite::cpu
#endif
