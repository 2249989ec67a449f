#include "runtime/plan/specialize.h"

#include <unordered_map>
#include <utility>

#include "core/elements.h"
#include "core/panels.h"
#include "runtime/passes/graph_builder.h"

namespace ortlite {
namespace {

class Specializer {
 public:
  Specializer(const AnalyzedGraph& source, std::span<const Value* const> values, PlanningContext& context)
      : source_(source), values_(values), context_(context), builder_(segment_.graph, context) {}

  Segment Run(int begin) {
    const std::vector<Node>& nodes = source_.graph.nodes;
    int end = begin;
    while (end < std::ssize(nodes) && !source_.dynamic[end] && Add(nodes[end])) ++end;
    for (int index = begin; index < end; ++index) {
      for (const ValueId output : nodes[index].outputs) {
        if (source_.last_use[output] < end) continue;
        if (mapped_[output] == kNoValue) Invalid("{} does not compute one of its outputs", Describe(nodes[index]));
        segment_.results.push_back(output);
        segment_.graph.outputs.push_back(mapped_[output]);
      }
    }
    segment_.end = end;
    RemoveDeadNodes(segment_.graph);
    return std::move(segment_);
  }

 private:
  bool Add(const Node& node) {
    std::vector<Wire> inputs;
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      ValueId input = kNoValue;
      try {
        input = Resolve(node.inputs[index]);
      } catch (const Error& error) {
        RethrowIn(node, error);
      }
      if (input != kNoValue && node.op->ReadsValue(index) && !Pin(input)) return false;
      inputs.push_back(builder_.WireOf(input));
    }
    const std::vector<Wire> outputs = builder_.AddNode(node, inputs);
    for (size_t index = 0; index < node.outputs.size(); ++index) mapped_[node.outputs[index]] = outputs[index].id();
    return true;
  }

  // The segment's value for one of the source graph.
  ValueId Resolve(ValueId value) {
    if (value == kNoValue) return kNoValue;
    if (const auto found = mapped_.find(value); found != mapped_.end()) return found->second;
    const GraphValue& declared = source_.graph.values[value];
    if (IsConstant(declared.tensor)) return mapped_[value] = segment_.graph.AddValue(declared.name, declared.tensor);

    const Tensor& actual = values_[value]->tensor();
    const Tensor placeholder = Placeholder(actual.dtype(), actual.shape());
    const ValueId input = segment_.graph.AddValue(declared.name, placeholder);
    guard_of_[input] = segment_.guards.size();
    segment_.guards.push_back({value, placeholder});
    segment_.graph.inputs.push_back(input);
    if (source_.shape_derived[value] && actual.size() <= kSmallValue) Pin(input);
    return mapped_[value] = input;
  }

  // Makes a value a constant of this segment. That fails for one that the segment itself computes from data.
  bool Pin(ValueId value) {
    Tensor& tensor = segment_.graph.values[value].tensor;
    if (HasElements(tensor)) return true;
    if (const std::shared_ptr<const Panels> panels = PanelsOf(tensor)) {
      tensor = panels->Restored(context_.weights);
      return true;
    }
    const auto found = guard_of_.find(value);
    if (found == guard_of_.end()) return false;
    Guard& guard = segment_.guards[found->second];
    tensor = guard.expected = values_[guard.value]->tensor().Clone();
    return true;
  }

  const AnalyzedGraph& source_;
  std::span<const Value* const> values_;
  PlanningContext& context_;
  Segment segment_;
  GraphBuilder builder_;
  std::unordered_map<ValueId, ValueId> mapped_;
  std::unordered_map<ValueId, size_t> guard_of_;
};

}  // namespace

AnalyzedGraph::AnalyzedGraph(Graph simplified)
    : graph(std::move(simplified)), last_use(graph.values.size(), -1), shape_derived(graph.values.size(), false) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    dynamic.push_back(dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr);
    bool derived = node.op->Foldable() && node.subgraphs.empty();
    for (int position = 0; position < std::ssize(node.inputs); ++position) {
      const ValueId input = node.inputs[position];
      if (input == kNoValue) continue;
      last_use[input] = index;
      derived = derived &&
                (shape_derived[input] || IsConstant(graph.values[input].tensor) || node.op->IgnoresElements(position));
    }
    for (const ValueId output : node.outputs) shape_derived[output] = derived;
  }
  for (const ValueId output : graph.outputs) last_use[output] = static_cast<int>(graph.nodes.size());
}

bool Guard::HoldsFor(const Value& actual) const {
  if (actual.kind() != ValueKind::kTensor) return false;
  const Tensor& tensor = actual.tensor();
  if (HasElements(expected)) return Identical(expected, tensor);
  return expected.dtype() == tensor.dtype() && expected.shape() == tensor.shape();
}

Segment Specialize(const AnalyzedGraph& source, int begin, std::span<const Value* const> values,
                   PlanningContext& context) {
  return Specializer(source, values, context).Run(begin);
}

}  // namespace ortlite
