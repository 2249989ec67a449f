#pragma once

#include "core/graph/graph.h"

namespace ortlite {

// Sets Node::exact on the sharp readers and on all that leads to them, back to the nearest products with ordinary
// weights. Those round whatever they are given, so a final threshold costs a network only its last layer's speed-up.
// With `exact_outputs`, the graph's outputs have a sharp reader elsewhere.
Graph MarkExactNodes(Graph graph, bool exact_outputs);

}  // namespace ortlite
