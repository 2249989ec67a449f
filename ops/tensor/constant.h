// Two operators that never reach a plan: simplification replaces each by a value.
#pragma once

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

class ConstantOp final : public Op {
 public:
  explicit ConstantOp(NodeDef& node);

  const Tensor& value() const { return value_; }

 private:
  Tensor value_;
};

// Its output is its first input, of whatever kind.
class IdentityOp final : public Op {};

}  // namespace ortlite
