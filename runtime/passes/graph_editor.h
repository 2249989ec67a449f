// What the optimization passes are written with: looking back from a node, and replacing it.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "core/function_ref.h"
#include "ops/math/elementwise.h"
#include "runtime/passes/absorbed.h"
#include "runtime/passes/graph_builder.h"

namespace ortlite {

class GraphEditor {
 public:
  // Looks at a node and what comes before it, and may then call Fuse or Replace, once. Adding nodes or values
  // invalidates references to them, so a rule matches first and builds afterwards.
  using Rule = FunctionRef<void(GraphEditor&, const Node&)>;

  GraphEditor(Graph& graph, PlanningContext& context) : graph_(graph), builder_(graph, context) {}

  // Applies the rule to each node in order, and again to each node that it fuses. Then drops what is dead.
  void Sweep(Rule rule);

  // The current node becomes `op` on `inputs`. The nodes between those inputs and its output are its parts.
  void Fuse(OpPointer op, std::vector<ValueId> inputs);

  // The current node's output is from now on `wire`, made with builder().
  void Replace(const Wire& wire);

  // The same, where the new nodes also do the work of those that this leaves unused.
  void Condense(const Wire& wire);
  const Absorbed& absorbed() const { return absorbed_; }

  GraphBuilder& builder() { return builder_; }
  Wire WireOf(ValueId value) const { return builder_.WireOf(value); }
  const Tensor& TensorOf(ValueId value) const { return graph_.values[value].tensor; }
  const Shape& ShapeOf(ValueId value) const { return TensorOf(value).shape(); }
  Inputs InputsOf(const Node& node) const { return graph_.InputsOf(node); }

  const Node* Producer(ValueId value) const;
  bool HasOneUser(ValueId value) const { return users_[value] == 1; }
  bool IsComputedAfter(ValueId value, ValueId other) const { return producers_[value] > producers_[other]; }

  // The operator that computes a value, if it is of that class.
  template <typename Operator>
  const Operator* OpOf(ValueId value) const {
    const Node* node = Producer(value);
    return node == nullptr ? nullptr : dynamic_cast<const Operator*>(node->op.get());
  }
  ValueId InputOf(ValueId value, int index = 0) const { return Producer(value)->inputs[index]; }

  // Whether a plain element-wise node of this function computes the value.
  bool Is(ValueId value, Function function) const;

  // The number in a constant of one real element.
  std::optional<double> ScalarOf(ValueId value) const;

 private:
  void Adopt();
  std::set<int> ReplaceAndRelease(const Wire& wire);
  std::set<int> CountUses(const Node& node, int change);
  std::vector<Node> PartsBetween(const std::vector<ValueId>& inputs) const;

  Graph& graph_;
  GraphBuilder builder_;
  std::vector<int> users_;      // By value: the live nodes that read it, and one more if it is an output.
  std::vector<int> producers_;  // By value: an index among the nodes that the sweep has passed, or -1.
  std::unordered_map<ValueId, ValueId> replacements_;
  Absorbed absorbed_;
  int current_ = 0;
  int adopted_ = 0;  // Nodes that the two tables know.
  bool fused_ = false;
};

}  // namespace ortlite
