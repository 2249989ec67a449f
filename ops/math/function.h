// The names of element-wise functions. Device code includes this too.
#pragma once

#include <cstdint>

namespace ortlite {

// Those that backends may have vector code for. Operators defined by these are composite: Clip is kMax and then kMin,
// Sum is a chain of kAdd, HardSwish is x * kHardSigmoid(x).
enum class Function : uint8_t {
  // One argument.
  kAbs,
  kNeg,
  kSign,
  kReciprocal,
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kAtan,
  kErf,
  kTanh,
  kSigmoid,
  kSoftplus,
  kFloor,
  kCeil,
  kRound,
  kRelu,
  kLeakyRelu,    // x < 0 ? alpha * x : x
  kElu,          // x < 0 ? alpha * (exp(x) - 1) : x
  kHardSigmoid,  // max(0, min(1, alpha * x + beta))
  kGelu,
  kGeluTanh,
  kIsNan,
  kNot,
  // Two arguments. kMax and kMin give NaN if either is.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMax,
  kMin,
  kPRelu,
  kEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kAnd,
  kOr,
  // Three.
  kWhere,
  // Any function that only its reference kernel knows.
  kOther,
};

}  // namespace ortlite
