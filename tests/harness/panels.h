#pragma once

#include "ortlite/tensor.h"

namespace ortlite::testing {

// A float32 weight as a loaded model holds it for the best instruction set.
Tensor AsPanels(const Tensor& weight, int column_axis);

}  // namespace ortlite::testing
