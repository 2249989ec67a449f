#include "core/graph/graph.h"

#include <algorithm>

namespace ortlite {

ValueId Graph::AddValue(std::string name, Tensor tensor) {
  values.push_back({std::move(name), std::move(tensor)});
  return static_cast<ValueId>(values.size()) - 1;
}

std::string Describe(const Node& node) {
  return fmt::format("node {} ({})", Quoted(node.name), Printable(node.op_type));
}

void RethrowIn(const Node& node, const Error& error) { Fail(error.kind(), "{}: {}", Describe(node), error.what()); }

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size(), false);
  for (const ValueId output : graph.outputs) needed[output] = true;
  auto kept = graph.nodes.end();
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return needed[output]; })) continue;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) needed[input] = true;
    }
    if (&*--kept != &node) *kept = std::move(node);
  }
  graph.nodes.erase(graph.nodes.begin(), kept);
}

}  // namespace ortlite
