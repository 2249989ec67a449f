#pragma once

#include "runtime/passes/absorbed.h"
#include "runtime/passes/graph_builder.h"

namespace ortlite {

// Rewrites and fuses the builder's graph.
void Optimize(GraphBuilder& builder, Absorbed& absorbed, const Backend& preferred);

}  // namespace ortlite
