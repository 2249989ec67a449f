#pragma once

#include <cstdint>
#include <vector>

#include "core/node_def.h"
#include "core/op.h"

namespace ortlite {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin, kProduct, kL1, kL2, kSumSquare, kLogSum, kLogSumExp };

// Inputs: data, the optional axes.
class ReduceOp final : public TensorOp {
 public:
  ReduceOp(NodeDef& node, Reduction reduction);

  Reduction reduction() const { return reduction_; }
  bool keep_dims() const { return keep_dims_; }

  // The reduced axes, ascending.
  std::vector<int> Axes(const Inputs& inputs) const;

  bool ReadsValue(int input) const override { return input == 1; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  Reduction reduction_;
  bool keep_dims_;
  bool noop_with_empty_axes_;
};

}  // namespace ortlite
