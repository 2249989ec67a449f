// Grows a graph whose shapes are all known.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "runtime/passes/inference.h"
#include "runtime/passes/parsing_builder.h"
#include "runtime/passes/planning_context.h"
#include "runtime/passes/typed_graph.h"

namespace ortlite {

// Each node that it adds is validated and inferred; composites are expanded, and constants folded. Only nodes of a
// TensorOp end up in the graph.
//
// A network repeats its layers, so an operator is inferred or expanded once for inputs of each kind. Each result is
// still a value of its own, or the graph would depend on which sizes happen to be equal.
class GraphBuilder final : public ParsingBuilder {
 public:
  // Folded constants go through `pool`, if there is one.
  GraphBuilder(TypedGraph& graph, PlanningContext& context, ConstantPool* pool = nullptr)
      : ParsingBuilder(parsed_), graph_(graph), context_(context), pool_(pool) {}

  // Adds the operator of `source`, which outlives the graph, on other inputs. Errors name that node.
  ValueIds AddNode(const Node& source, ValueIds inputs);

  // The element types that the node would give for other inputs. None if it refuses them, or would fold.
  std::vector<DType> TryInfer(const TypedNode& node, ValueIds inputs);

  // Nodes that are added from now on count as part of `source`.
  void SetSource(const Node& source) { source_ = &source; }

  TypedGraph& graph() const { return graph_; }
  WeightCache& weights() const { return context_.weights; }
  bool multiplies_bfloat16() const { return context_.bfloat16; }

  // A wire shows its tensor, so it pins the value. These two add nodes without that.
  Wire WireOf(ValueId value) const { return value == kNoValue ? Wire() : Wire(value, graph_[value]); }
  ValueId AddByName(std::string_view op_type, ValueIds inputs, Attributes attributes = {});
  ValueIds Apply(const OpPointer& op, ValueIds inputs);  // `op` outlives the graph.

  Wire Constant(Tensor tensor) override;
  std::vector<Wire> AddOp(OpPointer op, const std::vector<Wire>& inputs) override;

 private:
  class Recorder;

  // One call of a CompositeOp to its builder. Wires count up from the inputs through the results of all calls.
  struct Call {
    const OpPointer* op = nullptr;  // Null for a constant.
    ValueIds inputs;
    TensorTerm constant;
  };

  struct Script {
    std::vector<Call> calls;
    ValueIds results;
  };

  const Node& source() const override { return *source_; }

  // Unpinned, for code that looks only at types and ranks, or is run again for each shape.
  Wire SampleWire(int id, ValueId value) const;

  // For each input: its constant if the results depend on that, or else its type.
  const TensorTerms& ArgumentsOf(const Op& op, ValueIds inputs, bool by_constants);
  ValueIds Expand(const OpPointer& op, ValueIds inputs);
  ValueIds Repeat(const Script& script, ValueIds inputs);
  std::span<const int> Infer(const OpPointer& op, ValueIds inputs);
  bool AreConstants(std::span<const int> terms) const;

  Graph parsed_;
  TypedGraph& graph_;
  PlanningContext& context_;
  ConstantPool* pool_;
  const Node* source_ = nullptr;
  TensorTerms arguments_;
  FormulaKey key_;
  std::map<std::vector<intptr_t>, Script> scripts_;  // By all that a composite can see.
};

}  // namespace ortlite
