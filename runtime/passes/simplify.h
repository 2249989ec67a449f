#pragma once

#include "core/graph/graph.h"
#include "runtime/passes/planning_context.h"

namespace ortlite {

// All that needs no input shapes: removes Constant, Identity and dead nodes, and folds what depends on constants only.
// The inputs of `graph` have no defaults.
Graph Simplify(Graph graph, PlanningContext& context);

}  // namespace ortlite
