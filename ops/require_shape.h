#pragma once

#include <string_view>

#include "core/graph/op.h"

namespace ortlite {

// Throws if the input, which the message calls `what`, is present and has another shape.
inline void RequireShape(const Inputs& inputs, int index, std::string_view what, const Shape& shape) {
  if (inputs.has(index) && inputs[index].shape() != shape) {
    Invalid("{} must have the shape {}, not {}", what, ToString(shape), ToString(inputs[index].shape()));
  }
}

}  // namespace ortlite
