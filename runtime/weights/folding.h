// Weights that a model computes from constants: cast, scaled, sliced, or normalized as PyTorch's weight_norm does.
#pragma once

#include <memory>
#include <set>

#include "core/graph/graph.h"
#include "runtime/passes/planning_context.h"
#include "runtime/weights/reader.h"

namespace ortlite {

// Folds the nodes that lead to the weights of convolutions and products. A large value that only those nodes read
// loses its tensor, whose owner is added to `consumed` if it was still in its file.
void FoldIntoWeights(Graph& graph, WeightReader& reader, PlanningContext& context,
                     std::set<std::shared_ptr<void>>& consumed);

}  // namespace ortlite
