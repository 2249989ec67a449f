#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/graph/builder.h"
#include "core/graph/comparable_op.h"
#include "ops/nn/conv.h"

namespace ortlite {

// The exact int32 sums of (data - its zero point) * (weights - theirs): a convolution, or without one, the product of
// [..., M, K] and [..., K, N]. Both hold bytes. The zero points are optional. A convolution has one number, or for the
// weights one for each output channel. A product's broadcast to their operand, and do not vary along K. Whoever adds it
// has checked all that.
class IntegerSumsOp final : public ComparableOp {
 public:
  enum Input : uint8_t { kData, kWeights, kDataZero, kWeightsZero };

  explicit IntegerSumsOp(std::shared_ptr<const ConvOp> conv = nullptr) : conv_(std::move(conv)) {}

  const ConvOp* conv() const { return conv_.get(); }

  bool Equals(const Op& other) const override {
    const auto* like = As<IntegerSumsOp>(other);
    return like != nullptr && like->conv_ == conv_;
  }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  std::shared_ptr<const ConvOp> conv_;
};

// IntegerSumsOp's product in simpler operators, for a backend that has no kernel for it.
Wire SpellOutIntegerSums(Builder& builder, const Wire& a, const Wire& b, const Wire& a_zero, const Wire& b_zero);

// MatMulInteger and its relatives.
class IntegerMatMulOp : public CompositeOp {
 public:
  // Whether this input is the matrix on the right, as it stands.
  virtual bool IsRightOperand(int input) const { return input == 1; }
};

}  // namespace ortlite
