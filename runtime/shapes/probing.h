// Asks an operator's one shape function about inputs whose sizes are partly open.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "runtime/shapes/partial_type.h"

namespace ortlite {

// The node's results for these inputs, of which undefined ones are absent: small constants where they fold, and else
// placeholders. Nothing if the operator refuses them, or needs elements that they lack.
std::optional<std::vector<Tensor>> TryNode(const Node& node, const std::vector<Tensor>& inputs);

// The element type of the node's first result, or undefined, for inputs whose open sizes may all be 1.
DType ProbeDType(const Node& node, const PartialInputs& inputs);

// One for each of the node's outputs.
//
// A size that one operator gives is linear in each of its inputs' sizes, up to rounding and clamping. So if it stays
// the same, or follows one symbol, while each symbol in turn goes from nothing to a huge number, it always does. That
// does not hold for several operators together, so every other size becomes a new symbol.
std::vector<PartialType> ProbeNode(const Node& node, const PartialInputs& inputs, Symbols& symbols);

}  // namespace ortlite
