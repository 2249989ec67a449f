// The step after import: every large constant comes into memory, in the form that its readers want and in no other.
#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "ortlite/model.h"
#include "runtime/passes/planning_context.h"

namespace ortlite {

struct WeightOptions {
  std::optional<Isa> panels;  // The kernels that products are packed for. Without any, all weights stay row-major.
  MemoryMode memory = {};
  bool mmap = false;
  int threads = 0;
  bool bfloat16 = false;  // Whether those kernels round the factors of products.
};

// With panels if the CPU's vector kernels will run the model's products.
WeightOptions WeightOptionsFor(const ModelOptions& options);

// Replaces the stored tensors of a graph that was just imported, and of its subgraphs.
void LoadWeights(Graph& graph, const WeightOptions& options, PlanningContext& context);

// Makes other values of a loaded graph its outputs. Throws for one that LoadWeights let go of.
void SetOutputs(Graph& graph, std::vector<ValueId> outputs);

}  // namespace ortlite
