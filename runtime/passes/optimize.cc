#include "runtime/passes/optimize.h"

namespace ortlite {

void Optimize(Graph& graph, PlanningContext& /*context*/) { RemoveDeadNodes(graph); }

}  // namespace ortlite
