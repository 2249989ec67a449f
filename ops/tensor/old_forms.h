// For parsers of operators whose integer attributes became inputs in a later version.
#pragma once

#include <string_view>

#include "core/error.h"
#include "core/graph/node_def.h"
#include "core/tensor/convert.h"

namespace ortlite {

// Makes the list attribute `name`, if the node has it, input `index`.
inline void SupplyIntsAttribute(NodeDef& node, std::string_view name, int index) {
  if (!node.Has(name)) return;
  if (node.HasInput(index)) Invalid("{} is given both as an attribute and as input {}", name, index);
  node.SupplyInput(index, IntsTensor(node.GetInts(name)));
}

}  // namespace ortlite
