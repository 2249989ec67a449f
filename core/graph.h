#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/op.h"

namespace ortlite {

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Graph;

struct GraphValue {
  std::string name;
  // A constant; in a specialized graph else a placeholder; else undefined.
  Tensor tensor;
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

  // What a fused node replaced, in order. They run instead if no backend takes it.
  std::vector<Node> parts;
};

struct Graph {
  std::vector<GraphValue> values;
  std::vector<Node> nodes;      // Each after those that it depends on.
  std::vector<ValueId> inputs;  // One that has a tensor has a default.
  std::vector<ValueId> outputs;

  ValueId AddValue(std::string name, Tensor tensor = {});

  // The tensors of a node's inputs. They refer into `values`, so adding a value invalidates them.
  Inputs InputsOf(const Node& node) const;
};

// `node "up/conv2" (Conv)`
std::string Describe(const Node& node);

// Throws `error` again with the node's description in front.
[[noreturn]] void RethrowIn(const Node& node, const Error& error);

// Drops the nodes that no output depends on.
void RemoveDeadNodes(Graph& graph);

}  // namespace ortlite
