#include "runtime/passes/simplify.h"

#include <numeric>
#include <utility>

#include "core/elements.h"
#include "ops/tensor/constant.h"
#include "runtime/passes/graph_builder.h"

namespace ortlite {
namespace {

// Gives the node's outputs their elements, if they fold.
bool TryFold(Graph& graph, const Node& node, PlanningContext& context) {
  if (dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr) return false;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && !HasElements(graph.values[input].tensor)) return false;
  }
  Graph scratch;
  GraphBuilder builder(scratch, context);
  std::vector<Wire> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    inputs.push_back(input == kNoValue ? Wire() : builder.Constant(graph.values[input].tensor));
  }
  std::vector<Wire> outputs;
  try {
    outputs = builder.AddNode(node, inputs);
  } catch (const Error&) {
    return false;  // It is reported if a run reaches the node, which in a branch may be never.
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (!outputs[index] || !HasElements(outputs[index].tensor())) return false;
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    graph.values[node.outputs[index]].tensor = outputs[index].tensor();
  }
  return true;
}

}  // namespace

Graph Simplify(Graph graph, PlanningContext& context) {
  RemoveDeadNodes(graph);
  std::vector<ValueId> stands_for(graph.values.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& input : node.inputs) {
      if (input != kNoValue) input = stands_for[input];
    }
    if (dynamic_cast<const IdentityOp*>(node.op.get()) != nullptr && node.outputs.size() == 1) {
      stands_for[node.outputs[0]] = node.inputs[0];
    } else if (!TryFold(graph, node, context)) {
      graph.nodes.push_back(std::move(node));
    }
  }
  for (ValueId& output : graph.outputs) output = stands_for[output];
  return graph;
}

}  // namespace ortlite
