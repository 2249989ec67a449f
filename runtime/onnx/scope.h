// What the names in a graph, a subgraph or a function body mean while it is imported.
#pragma once

#include <ortlite_onnx.pb.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/graph/graph.h"

namespace ortlite {

// The outer values that the subgraphs of one node use, in order of first use.
class Captures {
 public:
  void Add(ValueId outer) {
    if (seen_.insert(outer).second) values_.push_back(outer);
  }
  const std::vector<ValueId>& values() const { return values_; }

 private:
  std::vector<ValueId> values_;
  std::unordered_set<ValueId> seen_;
};

// A graph under construction.
class Draft {
 public:
  Draft() = default;
  Draft(Draft& parent, Captures& captures) : parent_(&parent), captures_(&captures) {}

  Graph& graph() { return graph_; }
  bool is_subgraph() const { return parent_ != nullptr; }

  // Inputs come before all other values.
  ValueId AddInput(const std::string& name);

  // What stands here for a value of `owner`, which is this draft or one around it.
  ValueId Reach(const Draft& owner, ValueId value);

  // Appends the captures to the inputs, once the sibling subgraphs have added theirs.
  void AppendCaptures();

 private:
  ValueId FromParent(ValueId outer);

  Graph graph_;
  Draft* parent_ = nullptr;
  Captures* captures_ = nullptr;
  int declared_inputs_ = 0;
  std::unordered_map<ValueId, ValueId> from_parent_;
};

struct Scope;

// An attribute, and the scope in which a graph in it is read.
struct BoundAttribute {
  const proto::AttributeProto* message = nullptr;
  const Scope* scope = nullptr;
  mutable bool referred_to = false;  // By a node of the function that it was passed to.
};

using Opsets = std::unordered_map<std::string_view, int>;

// The model itself, or one call of a function. Its views refer into the parsed model.
struct CallFrame {
  const proto::FunctionProto* function = nullptr;
  const CallFrame* caller = nullptr;
  const Opsets* opsets = nullptr;
  std::string prefix;  // Of the names of its nodes and values.
  std::unordered_map<std::string_view, BoundAttribute> attributes;
};

struct Scope {
  Draft& draft;  // An inlined function shares its caller's.
  const CallFrame& frame;
  const Scope* outer = nullptr;                         // A function body has none.
  std::unordered_map<std::string_view, ValueId> names;  // kNoValue for an input that a call leaves out.

  // Throws if this very scope has the name already.
  void Define(std::string_view name, ValueId value);

  // The value in `draft` that a name stands for. kNoValue for ""; an unknown name is an error.
  ValueId Resolve(std::string_view name) const;
};

}  // namespace ortlite
