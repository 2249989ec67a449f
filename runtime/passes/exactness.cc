#include "runtime/passes/exactness.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/op_cast.h"
#include "core/panels.h"
#include "ops/math/matmul.h"
#include "ops/nn/conv.h"
#include "runtime/passes/weight_kinds.h"

namespace ortlite {
namespace {

class ExactnessAnalysis {
 public:
  ExactnessAnalysis(const Graph& graph, bool exact_outputs)
      : graph_(graph),
        origins_(graph.values.size(), kNoValue),
        values_(graph.values.size()),
        nodes_(graph.nodes.size()) {
    FindOrigins();
    for (const ValueId output : graph.outputs) values_[output] = exact_outputs;
    for (size_t index = graph.nodes.size(); index-- > 0;) nodes_[index] = Visit(graph.nodes[index]);
  }

  bool IsExact(size_t node) const { return nodes_[node]; }

 private:
  // Exporters put views, casts and DequantizeLinear between a weight and its product.
  void FindOrigins() {
    for (ValueId value = 0; value < std::ssize(origins_); ++value) {
      if (IsConstant(graph_.values[value].tensor)) origins_[value] = value;
    }
    const auto fixed = [&](ValueId input) { return input == kNoValue || origins_[input] != kNoValue; };
    for (const Node& node : graph_.nodes) {
      if (node.inputs.empty() || node.inputs[0] == kNoValue || !std::ranges::all_of(node.inputs, fixed)) continue;
      for (const ValueId output : node.outputs) origins_[output] = origins_[node.inputs[0]];
    }
  }

  bool Visit(const Node& node) {
    const bool exact =
        node.op->IsSharp() || std::ranges::any_of(node.outputs, [&](ValueId output) { return values_[output]; });
    if (!node.subgraphs.empty() && !exact) return VisitSubgraphs(node);
    if (exact && (node.op->IsSharp() || !HasOrdinaryWeights(node))) MarkInputs(node);
    return exact;
  }

  void MarkInputs(const Node& node) {
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      if (node.inputs[index] != kNoValue && !node.op->IgnoresElements(index)) values_[node.inputs[index]] = true;
    }
  }

  // Returns whether the outputs of the subgraphs must be exact, as those that a loop carries to a sharp reader must.
  bool VisitSubgraphs(const Node& node) {
    const size_t counters = node.op_type == "Loop" ? 2 : 0;  // The round and the condition, which are no floats.
    const auto captures = std::span(node.inputs).last(node.capture_count);
    for (const auto& subgraph : node.subgraphs) {
      const ExactnessAnalysis inner(*subgraph, false);
      const size_t declared = subgraph->inputs.size() - captures.size();
      for (size_t index = std::min(counters, declared); index < subgraph->inputs.size(); ++index) {
        if (!inner.values_[subgraph->inputs[index]]) continue;
        if (index < declared) {
          MarkInputs(node);
          return true;
        }
        values_[captures[index - declared]] = true;
      }
    }
    return false;
  }

  bool HasOrdinaryWeights(const Node& node) const {
    const auto* product = As<ProductOp>(*node.op);
    const bool transposed = As<ConvTransposeOp>(*node.op) != nullptr;
    const bool plain = product != nullptr || transposed || As<ConvOp>(*node.op) != nullptr;
    const int output_axis = transposed || (product != nullptr && !product->TransposesRight()) ? 1 : 0;
    // Quantized products, recurrent layers and the like are known by the matrix that they take.
    if (!plain && As<CompositeOp>(*node.op) == nullptr) return false;
    for (size_t index = 1; index < (plain ? 2 : node.inputs.size()); ++index) {
      if (node.inputs[index] == kNoValue || origins_[node.inputs[index]] == kNoValue) continue;
      const Tensor& weights = graph_.values[origins_[node.inputs[index]]].tensor;
      const bool matrix = std::ranges::count_if(weights.shape(), [](int64_t size) { return size > 1; }) >= 2;
      if ((plain ? weights.rank() >= 2 : matrix) && KindOfWeights(weights, output_axis) != WeightKind::kCoarse)
        return true;
    }
    return false;
  }

  const Graph& graph_;
  std::vector<ValueId> origins_;  // By value: the constant that it is a form of, if any.
  std::vector<bool> values_;      // Whether a sharp reader depends on each.
  std::vector<bool> nodes_;
};

}  // namespace

Graph MarkExactNodes(Graph graph, bool exact_outputs) {
  const ExactnessAnalysis analysis(graph, exact_outputs);
  for (size_t index = 0; index < graph.nodes.size(); ++index) graph.nodes[index].exact = analysis.IsExact(index);
  return graph;
}

}  // namespace ortlite
