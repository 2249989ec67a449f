#include "runtime/onnx/node_order.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "core/error.h"

namespace ortlite {

// Depth first, with a stack of our own: a chain may be longer than the call stack is deep.
void SortNodes(Graph& graph) {
  constexpr int kNoNode = -1;
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<int> producers(graph.values.size(), kNoNode);
  for (int index = 0; index < count; ++index) {
    for (const ValueId output : graph.nodes[index].outputs) producers[output] = index;
  }

  enum class State : uint8_t { kWaiting, kOnStack, kPlaced };
  struct Visit {
    int node;
    size_t next_input;
  };
  std::vector<State> states(count, State::kWaiting);
  std::vector<Visit> stack;
  std::vector<Node> sorted;
  sorted.reserve(count);
  for (int root = 0; root < count; ++root) {
    if (states[root] == State::kWaiting) stack.push_back({root, 0});
    while (!stack.empty()) {
      Visit& visit = stack.back();
      Node& node = graph.nodes[visit.node];
      states[visit.node] = State::kOnStack;
      if (visit.next_input == node.inputs.size()) {
        states[visit.node] = State::kPlaced;
        sorted.push_back(std::move(node));
        stack.pop_back();
        continue;
      }
      const ValueId input = node.inputs[visit.next_input++];
      const int producer = input == kNoValue ? kNoNode : producers[input];
      if (producer == kNoNode || states[producer] == State::kPlaced) continue;
      if (states[producer] == State::kOnStack) {
        Invalid("the graph has a cycle: {} needs {}, which depends on that node's own result", Describe(node),
                Quoted(graph.values[input].name));
      }
      stack.push_back({producer, 0});
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace ortlite
