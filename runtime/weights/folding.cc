#include "runtime/weights/folding.h"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/onnx/stored_tensor.h"
#include "runtime/passes/simplify.h"
#include "runtime/weights/uses.h"

namespace ortlite {
namespace {

std::vector<bool> NodesToFold(const Graph& graph) {
  const UseAnalysis uses(graph);
  std::vector<bool> folds(graph.nodes.size(), false);
  std::vector<bool> needed(graph.values.size(), false);
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (!uses.IsFixed(node.outputs[0]) || node.inputs.empty()) continue;
    // An Identity or a Transpose that hands on its use as a weight costs nothing.
    const bool computes = (uses.By(node, 0) & kProductUses) == 0;
    folds[index] = std::ranges::any_of(node.outputs, [&](ValueId output) {
      return needed[output] || (computes && (uses.Of(output) & kProductUses) != 0);
    });
    for (const ValueId input : node.inputs) {
      if (folds[index] && input != kNoValue) needed[input] = true;
    }
  }
  return folds;
}

class Folder {
 public:
  Folder(Graph& graph, WeightReader& reader, PlanningContext& context, std::set<std::shared_ptr<void>>& consumed)
      : graph_(graph), reader_(reader), consumed_(consumed), readers_(graph.values.size(), 0) {
    // Without optimization views fold too, which lets go of what they show.
    unoptimized_.optimize = false;
    unoptimized_.limits = context.limits;
    unoptimized_.on_warning = [&context](std::string_view text) { context.Warn(text); };
    for (const ValueId output : graph.outputs) ++readers_[output];
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) ++readers_[input];
      }
    }
  }

  bool TryFold(const Node& node) {
    Graph single{.nodes = {node}};
    for (ValueId& input : single.nodes[0].inputs) {
      if (input != kNoValue) input = single.AddValue("", Elements(input));
    }
    for (ValueId& output : single.nodes[0].outputs) output = single.AddValue("");
    single.outputs = single.nodes[0].outputs;
    single = Simplify(std::move(single), unoptimized_);
    if (!single.nodes.empty()) return false;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      graph_.values[node.outputs[index]].tensor = single.values[single.outputs[index]].tensor;
    }
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && --readers_[input] == 0) Release(input);
    }
    return true;
  }

 private:
  Tensor Elements(ValueId value) {
    const Tensor& tensor = graph_.values[value].tensor;
    if (StoredOf(tensor) == nullptr) return tensor;
    if (!read_.contains(value)) read_[value] = reader_.Read({{{.source = tensor}}})[0];
    return read_[value];
  }

  void Release(ValueId value) {
    Tensor& tensor = graph_.values[value].tensor;
    if (StoredOf(tensor) != nullptr) consumed_.insert(tensor.owner());
    if (tensor.byte_size() >= kLargeTensorBytes) tensor = {};
    read_.erase(value);
  }

  Graph& graph_;
  WeightReader& reader_;
  std::set<std::shared_ptr<void>>& consumed_;
  PlanningContext unoptimized_;
  std::vector<int> readers_;                  // That are left, by value.
  std::unordered_map<ValueId, Tensor> read_;  // The elements of stored values.
};

}  // namespace

void FoldIntoWeights(Graph& graph, WeightReader& reader, PlanningContext& context,
                     std::set<std::shared_ptr<void>>& consumed) {
  const std::vector<bool> folds = NodesToFold(graph);
  if (std::ranges::count(folds, true) == 0) return;
  Folder folder(graph, reader, context, consumed);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!folds[index] || !folder.TryFold(nodes[index])) graph.nodes.push_back(std::move(nodes[index]));
  }
}

}  // namespace ortlite
