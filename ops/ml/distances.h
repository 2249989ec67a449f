#pragma once

#include "core/graph/op.h"

namespace ortlite {

// From float32 rows [N,C] and points [M,C], result[n][m] = sum over c of (rows[n][c] - points[m][c])^2.
// As |a|^2 + |b|^2 - 2ab it would be a product, but would cancel for points that lie close together and far from 0.
class SquaredDistancesOp final : public TensorOp {
 public:
  static const OpPointer& Instance();

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;
};

}  // namespace ortlite
