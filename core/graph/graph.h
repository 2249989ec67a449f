#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/op.h"

namespace ortlite {

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Graph;

struct GraphValue {
  std::string name;
  Tensor tensor;  // A constant, or undefined.
};

struct Node {
  std::string name;
  std::string op_type;
  OpPointer op;
  TypeSet first_input_types = kAllTypes;
  int max_inputs = 0;            // How far the inputs of a CompositeOp are padded.
  std::vector<ValueId> inputs;   // kNoValue where absent.
  std::vector<ValueId> outputs;  // Never kNoValue: an unwanted output gets a value without a name.

  // The last `capture_count` inputs are the outer values that the subgraphs use. Each subgraph takes all of them, in
  // that order, after its declared inputs.
  std::vector<std::shared_ptr<const Graph>> subgraphs;
  int capture_count = 0;

  // A sharp reader depends on its results, so whatever is exact in float32 must stay so.
  bool exact = false;
};

struct Graph {
  // Nodes whose operators are alike share one, so that planning can tell. The key spells out all that the parser saw.
  std::map<std::string, OpPointer> operators;

  std::vector<GraphValue> values;
  std::vector<Node> nodes;      // Each after those that it depends on.
  std::vector<ValueId> inputs;  // One that has a tensor has a default.
  std::vector<ValueId> outputs;

  ValueId AddValue(std::string name, Tensor tensor = {});
};

// `node "up/conv2" (Conv)`
std::string Describe(const Node& node);

// Throws `error` again with the node's description in front.
[[noreturn]] void RethrowIn(const Node& node, const Error& error);

// Drops the nodes that no output depends on.
void RemoveDeadNodes(Graph& graph);

}  // namespace ortlite
