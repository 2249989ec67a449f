#pragma once

#include "core/graph/op.h"

namespace ortlite {

// The base of operators that keep the row-major order of the elements: Reshape, Flatten, Squeeze and Unsqueeze.
class ReshapingOp : public ViewOp {
 public:
  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int output, const Shape& shape) const final;
};

}  // namespace ortlite
