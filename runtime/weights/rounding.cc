#include "runtime/weights/rounding.h"

#include <utility>
#include <vector>

#include "backends/cpu/bfloat16/product.h"
#include "runtime/passes/exactness.h"
#include "runtime/passes/weight_kinds.h"
#include "runtime/weights/uses.h"

namespace ortlite {

void WeightRounding::AddExactConstants(const Graph& graph, bool exact_outputs) {
  // Any default may be fed, and exactness then reaches further back.
  Graph fed = graph;
  for (const ValueId input : fed.inputs) fed.values[input].tensor = {};
  const Graph marked = MarkExactNodes(std::move(fed), exact_outputs);
  const UseAnalysis uses(graph);
  std::vector<bool> exact(graph.values.size(), false);
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = marked.nodes[index];
    for (const auto& subgraph : node.subgraphs) AddExactConstants(*subgraph, node.exact);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (node.inputs[input] == kNoValue || (uses.By(node, input) & kProductUses) == 0) continue;
      // As input 0, a weight is on its way to a product, through a view or a Cast.
      if (node.exact || (input == 0 && exact[node.outputs[0]])) exact[node.inputs[input]] = true;
    }
  }
  for (size_t value = 0; value < exact.size(); ++value) {
    const Tensor& tensor = graph.values[value].tensor;
    if (exact[value] && IsConstant(tensor)) exact_.insert(IdentityOf(tensor));
  }
}

bool WeightRounding::Rounds(const Tensor& weight, int axis) const {
  // For filters of several taps, the size of the data decides between pairs and Winograd's floats.
  const int64_t depth = weight.shape()[1 - axis];
  const int64_t columns = weight.shape()[axis];
  return kFloatTypes.Has(weight.dtype()) && weight.size() == depth * columns && cpu::SuitsBfloat16(depth, columns) &&
         !exact_.contains(IdentityOf(weight)) && KindOfWeights(weight, axis) == WeightKind::kOrdinary;
}

}  // namespace ortlite
