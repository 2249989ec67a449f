#pragma once

#include <optional>

#include "core/graph/op.h"

namespace ortlite {

// The base of the scattering operators. Inputs: data, indices, updates.
class UpdatingOp : public TensorOp {
 public:
  // The axis that each index names, if each update is one element that replaces another.
  virtual std::optional<int> ReplacesAlong(int /*rank*/) const { return std::nullopt; }
};

}  // namespace ortlite
