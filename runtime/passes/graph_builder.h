// Grows a graph whose shapes are all known.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/builder.h"
#include "core/graph.h"
#include "runtime/passes/planning_context.h"

namespace ortlite {

// Values of at most this many elements always fold if they depend only on shapes and constants.
inline constexpr int64_t kSmallValue = 4096;

// Each node that it adds is validated and inferred; composites are expanded, constants folded, and 16-bit floats
// widened. Only nodes of a TensorOp end up in the graph.
class GraphBuilder : public Builder {
 public:
  GraphBuilder(Graph& graph, PlanningContext& context) : graph_(graph), context_(context) {}

  // Adds the operator of `source` on other inputs. Errors name that node.
  std::vector<Wire> AddNode(const Node& source, const std::vector<Wire>& inputs);

  // Nodes that are added from now on count as part of `source`.
  void SetSource(const Node& source);

  Wire WireOf(ValueId value) const { return value == kNoValue ? Wire() : Wire(value, graph_.values[value].tensor); }

  Wire Constant(Tensor tensor) override;
  std::vector<Wire> AddOp(OpPointer op, const std::vector<Wire>& inputs) override;
  std::vector<Wire> AddMany(std::string_view op_type, int outputs, const std::vector<Wire>& inputs,
                            Attributes attributes) override;

 private:
  std::vector<Wire> AddChecked(const Node& node, std::vector<Wire> inputs);
  std::vector<Wire> Emit(const OpPointer& op, const std::vector<Wire>& inputs, const std::vector<TensorType>& types);
  std::vector<Wire> Fold(const TensorOp& op, const Inputs& inputs, const std::vector<TensorType>& types);
  std::vector<Wire> AddWidened(const OpPointer& op, const std::vector<Wire>& inputs,
                               const std::vector<TensorType>& types);
  Wire Widened(const Wire& wire);
  Wire EmitCast(const Wire& wire, DType dtype);
  bool ShouldFold(const TensorOp& op, const Inputs& inputs, const std::vector<TensorType>& types) const;

  Graph& graph_;
  PlanningContext& context_;
  std::string source_name_;
  std::string source_op_type_;
  std::unordered_map<ValueId, ValueId> widened_;  // The float32 twin of a 16-bit float value.
};

}  // namespace ortlite
