#pragma once

#include <unordered_map>

#include "runtime/passes/typed_graph.h"

namespace ortlite {

// A 16-bit float is computed as a float32 twin, which has more bits. If one reader takes the narrow value and another
// the twin, they would see different numbers, so the twin is then rounded for all. `twins` gives that of each narrow
// value that a Cast makes of one. The graph still has its dead nodes.
void RoundSharedTwins(TypedGraph& graph, const std::unordered_map<ValueId, ValueId>& twins);

}  // namespace ortlite
