#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// An input without elements adds nothing, and the sizes of its other axes need not match.
class ConcatOp final : public TensorOp {
 public:
  explicit ConcatOp(NodeDef& node);
  explicit ConcatOp(int64_t axis) : axis_(axis) {}

  int Axis(int rank) const { return NormalizeAxis(axis_, rank); }

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  int64_t axis_;
};

}  // namespace ortlite
