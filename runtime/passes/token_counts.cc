#include "runtime/passes/token_counts.h"

#include <algorithm>
#include <utility>

#include "core/graph/op_cast.h"
#include "core/tensor/elements.h"
#include "ops/text/token_counts.h"

namespace ortlite {
namespace {

bool FlattensAtSecondAxis(const Node& node) {
  const auto* view = As<ViewOp>(*node.op);
  if (view == nullptr || node.op_type != "Flatten") return false;
  const auto gives = [&](Shape shape, const Shape& wanted) {
    const Tensor tokens = Placeholder(DType::kString, std::move(shape));
    return view->Infer(Inputs({&tokens}))[0].shape == wanted;
  };
  try {
    return gives({2, 3, 5}, {2, 15}) && gives({2, 3}, {2, 3});
  } catch (const Error&) {
    return false;  // The axis is out of range, which the node itself reports.
  }
}

}  // namespace

Graph WithTokensCountedAtOnce(Graph graph) {
  const auto tokenizes = [](const Node& node) { return As<TokenizingOp>(*node.op) != nullptr; };
  if (std::ranges::none_of(graph.nodes, tokenizes)) return graph;
  std::vector<int> uses(graph.values.size(), 0);
  std::vector<const Node*> producers(graph.values.size(), nullptr);
  for (const ValueId output : graph.outputs) ++uses[output];
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++uses[input];
    }
    for (const ValueId output : node.outputs) producers[output] = &node;
  }
  const auto only_source = [&](const Node& node) {
    return uses[node.inputs[0]] == 1 ? producers[node.inputs[0]] : nullptr;
  };
  for (Node& node : graph.nodes) {
    auto counter = std::dynamic_pointer_cast<const NgramCountingOp>(node.op);
    if (counter == nullptr || counter->pool().keys().dtype() != DType::kString) continue;
    const Node* flatten = only_source(node);
    const Node* tokenizer = flatten != nullptr && FlattensAtSecondAxis(*flatten) ? only_source(*flatten) : nullptr;
    if (tokenizer == nullptr || !tokenizes(*tokenizer)) continue;
    node.op = MakeTokenCounts(std::static_pointer_cast<const TokenizingOp>(tokenizer->op), std::move(counter));
    node.op_type = "Tokenizer+TfIdfVectorizer";
    node.inputs = tokenizer->inputs;
    node.first_input_types = tokenizer->first_input_types;
  }
  RemoveDeadNodes(graph);
  return graph;
}

}  // namespace ortlite
