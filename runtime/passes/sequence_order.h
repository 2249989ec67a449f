#pragma once

#include "core/graph/graph.h"

namespace ortlite {

// Only the last node that uses a sequence can change it without a copy. So this moves the nodes that may change one
// behind those that only read it, as far as their dependencies allow.
Graph WithSequencesReadFirst(Graph graph);

}  // namespace ortlite
