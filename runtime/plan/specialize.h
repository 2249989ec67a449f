// Cuts the next segment out of a simplified graph: as many nodes as have shapes that follow from the values at hand.
#pragma once

#include <span>
#include <vector>

#include "core/function_ref.h"
#include "core/graph/graph.h"
#include "runtime/passes/absorbed.h"
#include "runtime/passes/graph_builder.h"

namespace ortlite {

// A simplified graph, with what holds for every specialization of it.
struct AnalyzedGraph {
  explicit AnalyzedGraph(Graph simplified);

  Graph graph;
  std::vector<bool> dynamic;           // By node: whether it is a DynamicOp.
  std::vector<int> last_use;           // By value: the last node that reads it; past all nodes for an output; else -1.
  std::vector<int> last_use_anywhere;  // By value: the last node that takes it wherever it lies; else -1.
  std::vector<bool> shape_derived;     // By value: whether it depends on nothing but shapes and constants.
};

// The values that have been computed before a segment.
struct KnownValues {
  // For elements that decide a plan. The value lies on the host from then on.
  const Tensor& OnHost(ValueId value) const;

  std::span<const Value* const> by_id;
  FunctionRef<void(ValueId)> download;  // Replaces a value on a device with its copy on the host.
};

// What a segment assumes about a value that it reads: the type and shape, and the elements if `expected` has any, or
// else the place.
struct Guard {
  ValueId value = kNoValue;
  Tensor expected;
  Device place = Device::kCpu;

  bool HoldsFor(const KnownValues& values) const;
};

struct Segment {
  explicit Segment(PlanningContext& context) : builder(graph, context, &context.constants) {}

  int end = 0;  // The first node after it.
  std::vector<Guard> guards;
  TypedGraph graph;  // Its inputs are parallel to `guards`, and its outputs to `results`.
  GraphBuilder builder;
  std::vector<ValueId> results;  // The values of the source graph that are still needed afterwards.
  Absorbed absorbed;
};

// Fills an empty segment. Node `begin` is not a DynamicOp.
void Specialize(const AnalyzedGraph& source, int begin, const KnownValues& values, PlanningContext& context,
                Segment& segment);

}  // namespace ortlite
