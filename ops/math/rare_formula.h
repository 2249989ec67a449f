#pragma once

#include "ops/math/formula.h"
#include "ops/math/rare_function.h"

namespace ortlite {

// An operator of Function::kOther that a backend can still tell by name.
class RareFormulaOp final : public FormulaOp {
 public:
  RareFormulaOp(RareFunction rare, const Formula& formula, float alpha = 0, float beta = 0)
      : FormulaOp(Function::kOther, formula, alpha, beta), rare_(rare) {}

  RareFunction rare() const { return rare_; }

  bool IsSharp() const override {
    using enum RareFunction;
    return rare_ == kTruncatedMod || rare_ == kFlooredMod || rare_ == kIsInf || rare_ == kShrink;
  }

 private:
  RareFunction rare_;
};

}  // namespace ortlite
