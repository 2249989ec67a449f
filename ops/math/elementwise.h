// Functions applied element by element, with numpy's broadcasting.
#pragma once

#include <cstdint>
#include <vector>

#include "core/op.h"

namespace ortlite {

// Those that backends may have vector code for. Operators defined by these are composite: Clip is kMax and then kMin,
// Sum is a chain of kAdd, HardSwish is x * kHardSigmoid(x).
enum class Function : uint8_t {
  // One argument.
  kAbs,
  kNeg,
  kReciprocal,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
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

// The base of such operators. The result has the broadcast shape of all inputs.
class ElementwiseOp : public TensorOp {
 public:
  explicit ElementwiseOp(Function function, float alpha = 0, float beta = 0)
      : function_(function), alpha_(alpha), beta_(beta) {}

  Function function() const { return function_; }
  float alpha() const { return alpha_; }
  float beta() const { return beta_; }

 private:
  Function function_;
  float alpha_;
  float beta_;
};

}  // namespace ortlite
