#pragma once

#include "core/graph.h"
#include "runtime/passes/absorbed.h"
#include "runtime/passes/planning_context.h"

namespace ortlite {

// Rewrites and fuses a graph whose shapes are all known.
Absorbed Optimize(Graph& graph, PlanningContext& context);

}  // namespace ortlite
