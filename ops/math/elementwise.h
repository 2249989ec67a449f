// Functions applied element by element, with numpy's broadcasting.
#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/op.h"
#include "ops/math/function.h"

namespace ortlite {

// The base of such operators. The result has the broadcast shape of all inputs.
class ElementwiseOp : public TensorOp {
 public:
  explicit ElementwiseOp(Function function, float alpha = 0, float beta = 0)
      : function_(function), alpha_(alpha), beta_(beta) {}

  Function function() const { return function_; }
  float alpha() const { return alpha_; }
  float beta() const { return beta_; }

  bool IsSharp() const override {
    using enum Function;
    return function_ == kSign || (function_ >= kFloor && function_ <= kRound) ||
           (function_ >= kEqual && function_ <= kGreaterOrEqual);
  }

 private:
  Function function_;
  float alpha_;
  float beta_;
};

}  // namespace ortlite
