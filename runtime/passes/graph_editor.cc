#include "runtime/passes/graph_editor.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/convert.h"
#include "core/elements.h"
#include "runtime/passes/programs.h"

namespace ortlite {

void GraphEditor::Sweep(Rule rule) {
  users_.assign(graph_.values.size(), 0);
  producers_.assign(graph_.values.size(), -1);
  replacements_.clear();
  adopted_ = 0;
  for (const ValueId output : graph_.outputs) ++users_[output];
  for (const Node& node : graph_.nodes) CountUses(node, 1);
  const auto follow = [&](ValueId& value) {
    if (const auto found = replacements_.find(value); found != replacements_.end()) value = found->second;
  };
  for (Node& node : std::exchange(graph_.nodes, {})) {
    std::for_each(node.inputs.begin(), node.inputs.end(), follow);
    builder_.SetSource(node);
    current_ = adopted_++;
    for (const ValueId output : node.outputs) producers_[output] = current_;
    graph_.nodes.push_back(std::move(node));
    do {
      fused_ = false;
      rule(*this, graph_.nodes[current_]);
    } while (fused_);
  }
  std::for_each(graph_.outputs.begin(), graph_.outputs.end(), follow);
  RemoveDeadNodes(graph_);
}

// A node that loses its last user no longer counts as a user itself. Returns the indices of those.
std::set<int> GraphEditor::CountUses(const Node& node, int change) {
  std::set<int> unused;
  std::vector<const Node*> pending = {&node};
  while (!pending.empty()) {
    const std::vector<ValueId>& inputs = pending.back()->inputs;
    pending.pop_back();
    for (auto input = inputs.begin(); input != inputs.end(); ++input) {
      if (*input == kNoValue || std::find(inputs.begin(), input, *input) != input) continue;
      users_[*input] += change;
      const Node* producer = Producer(*input);
      if (users_[*input] != 0 || producer == nullptr || producer->outputs.size() != 1) continue;
      pending.push_back(producer);
      unused.insert(producers_[*input]);
    }
  }
  return unused;
}

void GraphEditor::Adopt() {
  users_.resize(graph_.values.size(), 0);
  producers_.resize(graph_.values.size(), -1);
  for (; adopted_ < std::ssize(graph_.nodes); ++adopted_) {
    CountUses(graph_.nodes[adopted_], 1);
    for (const ValueId output : graph_.nodes[adopted_].outputs) producers_[output] = adopted_;
  }
}

void GraphEditor::Fuse(OpPointer op, std::vector<ValueId> inputs) {
  Node& node = graph_.nodes[current_];
  Node fused{node.name, node.op_type, std::move(op)};
  fused.parts = PartsBetween(inputs);
  // A part that has to run by itself should still find a fast kernel.
  for (Node& part : fused.parts) {
    if (fused.parts.size() > 1) WrapInProgram(graph_, part);
  }
  fused.inputs = std::move(inputs);
  fused.outputs = node.outputs;
  CountUses(fused, 1);
  CountUses(node, -1);
  node = std::move(fused);
  fused_ = true;
}

void GraphEditor::Replace(const Wire& wire) { ReplaceAndRelease(wire); }

void GraphEditor::Condense(const Wire& wire) {
  std::vector<SourceNode>& sources = absorbed_[graph_.nodes[current_].name];
  for (const int index : ReplaceAndRelease(wire)) {
    sources.push_back({graph_.nodes[index].name, graph_.nodes[index].op_type});
  }
}

std::set<int> GraphEditor::ReplaceAndRelease(const Wire& wire) {
  Adopt();
  const Node& node = graph_.nodes[current_];
  replacements_[node.outputs[0]] = wire.id();
  users_[wire.id()] += std::exchange(users_[node.outputs[0]], 0);
  return CountUses(node, -1);
}

std::vector<Node> GraphEditor::PartsBetween(const std::vector<ValueId>& inputs) const {
  std::set<int> found = {current_};
  for (std::vector<int> pending = {current_}; !pending.empty();) {
    const Node& part = graph_.nodes[pending.back()];
    pending.pop_back();
    for (const ValueId input : part.inputs) {
      if (Producer(input) == nullptr || std::count(inputs.begin(), inputs.end(), input) > 0) continue;
      if (found.insert(producers_[input]).second) pending.push_back(producers_[input]);
    }
  }
  std::vector<Node> parts;
  parts.reserve(found.size());
  for (const int index : found) parts.push_back(graph_.nodes[index]);
  return parts;
}

const Node* GraphEditor::Producer(ValueId value) const {
  const bool known = value != kNoValue && value < std::ssize(producers_) && producers_[value] >= 0;
  return known ? &graph_.nodes[producers_[value]] : nullptr;
}

bool GraphEditor::Is(ValueId value, Function function) const {
  const auto* op = OpOf<ElementwiseOp>(value);
  return op != nullptr && op->function() == function;
}

std::optional<double> GraphEditor::ScalarOf(ValueId value) const {
  const Tensor& tensor = TensorOf(value);
  if (tensor.size() != 1 || !HasElements(tensor) || !kNumericTypes.Has(tensor.dtype())) return std::nullopt;
  return Widen<double>(tensor)[0];
}

}  // namespace ortlite
