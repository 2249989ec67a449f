#pragma once

#include "core/graph/graph.h"

namespace ortlite {

// Puts each node after those that it depends on. Nodes that already are keep their order. Throws on a cycle.
void SortNodes(Graph& graph);

}  // namespace ortlite
