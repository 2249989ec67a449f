#pragma once

#include <unordered_map>
#include <vector>

#include "core/graph/graph.h"

namespace ortlite {

// For profiles. By a node of the model that a rewrite replaced: the others whose work the replacement does, in order.
using Absorbed = std::unordered_map<const Node*, std::vector<const Node*>>;

}  // namespace ortlite
