#include "runtime/passes/exactness.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "core/backend/weight.h"
#include "core/graph/op_cast.h"
#include "core/tensor/convert.h"
#include "ops/math/elementwise.h"
#include "ops/math/matmul.h"
#include "ops/nn/conv.h"
#include "runtime/passes/weight_kinds.h"

namespace ortlite {
namespace {

// With their fused and quantized relatives, which all bear their names. To miss one would only cost time.
bool IsProduct(const Node& node) {
  constexpr std::array kFamilies = {"Conv", "MatMul", "Gemm", "Attention", "RNN", "GRU", "LSTM"};
  return std::ranges::any_of(kFamilies, [&](const char* name) { return node.op_type.find(name) != std::string::npos; });
}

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
  // Exporters put views and casts between a weight and its product.
  void FindOrigins() {
    for (ValueId value = 0; value < std::ssize(origins_); ++value) {
      if (IsConstant(graph_.values[value].tensor)) origins_[value] = value;
    }
    const auto fixed = [&](ValueId input) { return input == kNoValue || origins_[input] != kNoValue; };
    for (const Node& node : graph_.nodes) {
      if (node.inputs.empty() || node.inputs[0] == kNoValue || !std::ranges::all_of(node.inputs, fixed)) continue;
      if (node.op_type == "DequantizeLinear" && IsPowerOfTwo(node.inputs[1])) continue;  // Its sums may be exact.
      for (const ValueId output : node.outputs) origins_[output] = origins_[node.inputs[0]];
    }
  }

  // Of a constant's first element, or else 0.
  double MagnitudeOf(ValueId value) const {
    const Tensor& tensor = graph_.values[value].tensor;
    double number = 0;
    if (tensor.data() != nullptr && tensor.size() > 0 && kFloatTypes.Has(tensor.dtype()))
      Widen<double>(tensor, 0, {&number, 1});
    return std::abs(number);
  }

  bool IsPowerOfTwo(ValueId value) const {
    int exponent = 0;
    return std::frexp(MagnitudeOf(value), &exponent) == 0.5;
  }

  // x + k - k is Round, for k = 1.5 * 2^23, and a smaller k keeps some bits after the point. Masks are larger still.
  bool RoundsByAdding(const Node& node) const {
    const auto* op = As<ElementwiseOp>(*node.op);
    if (op == nullptr || (op->function() != Function::kAdd && op->function() != Function::kSub)) return false;
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
      const double magnitude = MagnitudeOf(input);
      return magnitude >= 0x1p14 && magnitude < 0x1p27;
    });
  }

  bool Visit(const Node& node) {
    const bool sharp = node.op->IsSharp() || RoundsByAdding(node);
    const bool exact = sharp || std::ranges::any_of(node.outputs, [&](ValueId output) { return values_[output]; });
    if (!node.subgraphs.empty() && !exact) return VisitSubgraphs(node);
    if (exact && (sharp || !HasOrdinaryWeights(node))) MarkInputs(node);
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
    if (!IsProduct(node)) return false;
    const auto* product = As<ProductOp>(*node.op);
    const bool by_columns =
        As<ConvTransposeOp>(*node.op) != nullptr || (product != nullptr && !product->TransposesRight());
    // The weights are input 1, but for the QLinear operators, which name the data's scale and zero point before them.
    const size_t index = node.op_type.starts_with("QLinear") || node.op_type == "QGemm" ? 3 : 1;
    if (index >= node.inputs.size() || node.inputs[index] == kNoValue) return false;
    const ValueId origin = origins_[node.inputs[index]];
    if (origin == kNoValue) return false;
    const Tensor& weights = graph_.values[origin].tensor;
    return weights.rank() >= 2 && KindOfWeights(weights, by_columns ? 1 : 0) != WeightKind::kCoarse;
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
