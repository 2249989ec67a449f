#pragma once

#include "core/graph/op.h"

namespace ortlite {

// The Concat of x * cosine - y * sine and x * sine + y * cosine along `axis`, in float32, as a rotary embedding has it.
// x and y have one shape, to which the others broadcast. Each product is rounded.
class RotationOp final : public Op {
 public:
  static constexpr int kX = 0;
  static constexpr int kY = 1;
  static constexpr int kCosine = 2;
  static constexpr int kSine = 3;

  int axis = 0;
};

}  // namespace ortlite
