#include "core/graph.h"

#include <algorithm>

namespace ortlite {

ValueId Graph::AddValue(std::string name, Tensor tensor) {
  values.push_back({std::move(name), std::move(tensor)});
  return static_cast<ValueId>(values.size()) - 1;
}

Inputs Graph::InputsOf(const Node& node) const {
  std::vector<const Tensor*> tensors;
  tensors.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) tensors.push_back(input == kNoValue ? nullptr : &values[input].tensor);
  return Inputs(std::move(tensors));
}

std::string Describe(const Node& node) {
  return fmt::format("node {} ({})", Quoted(node.name), Printable(node.op_type));
}

void RethrowIn(const Node& node, const Error& error) { Fail(error.kind(), "{}: {}", Describe(node), error.what()); }

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size(), false);
  for (const ValueId output : graph.outputs) needed[output] = true;
  std::vector<Node> kept;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    if (std::none_of(node.outputs.begin(), node.outputs.end(), [&](ValueId output) { return needed[output]; }))
      continue;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) needed[input] = true;
    }
    kept.push_back(std::move(node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);
}

}  // namespace ortlite
