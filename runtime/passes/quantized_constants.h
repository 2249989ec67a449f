// Folding that keeps quantized constants as small as they are.
#pragma once

#include <optional>

#include "core/graph/op.h"

namespace ortlite {

bool IsDequantization(const Op& op);

// The result, of `type`, of these operators on constants:
// - DequantizeLinear gives a QuantizedWeight. A scalar or a vector becomes floats: it is a bias or a bound, whose
//   elements fusions read.
// - So does LevelWeightsOp.
// - Gather from such a weight converts only the slices that it looks up.
// - A Cast of a 16-bit weight to float32 gives the same weight.
std::optional<Tensor> FoldQuantized(const Op& op, const Inputs& inputs, const TensorType& type);

}  // namespace ortlite
