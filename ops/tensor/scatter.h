#pragma once

#include <optional>

#include "core/graph/op.h"
#include "ops/tensor/scatter_reduction.h"

namespace ortlite {

// The base of the scattering operators. Inputs: data, indices, updates. Updates apply in row-major order, so without a
// reduction the last one wins.
class UpdatingOp : public TensorOp {
 public:
  explicit UpdatingOp(ScatterReduction reduction) : reduction_(reduction) {}

  ScatterReduction reduction() const { return reduction_; }

  // The axis that each index names, if each update is one element. Else the last axis of the indices holds coordinates.
  virtual std::optional<int> ElementAxis(int /*rank*/) const { return std::nullopt; }

 private:
  ScatterReduction reduction_;
};

}  // namespace ortlite
