#pragma once

#include <vector>

#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {

// Every type that DequantizeLinear takes.
std::vector<DType> QuantizedTypes();

// DequantizeLinear of constants. The dice choose the codes, whether there are zero points, and whether a scale serves
// the tensor, an index along an axis, or a block. `real` is the type of the scales and of the result.
ValueId AddQuantizedConstant(GraphCase& graph, Dice& dice, DType codes, const Shape& shape,
                             DType real = DType::kFloat32);

}  // namespace ortlite::testing
