#pragma once

#include "core/graph/op.h"
#include "ops/nn/window.h"

namespace ortlite {

// The base of Col2Im. Inputs: columns [N, C * taps, windows], the image's spatial sizes, the kernel's.
class FoldingOp : public TensorOp {
 public:
  // Its axes' `input` is the image, and their `output` the windows.
  virtual Window Geometry(const Inputs& inputs) const = 0;
};

}  // namespace ortlite
