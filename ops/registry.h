// Which operators exist, and the way from a NodeDef to a Node.
#pragma once

#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

inline constexpr int kNewestOpset = 29;
inline constexpr int kVariadic = std::numeric_limits<int>::max();
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

struct Arity {
  int min = 1;
  int max = 1;
};

struct OpSchema {
  std::string_view name;
  int since = 1;  // The first opset that has it. Older models may use it too, as the meaning is clear.
  Arity inputs;   // Over all versions. The first `min` must be present.
  Arity outputs;
  TypeSet types = kAllTypes;  // What the first input may hold, if it is a tensor. Checked before Infer or Expand.
  OpPointer (*parse)(NodeDef& node) = nullptr;
  std::string_view domain = {};
};

// The parser of an operator whose constructor takes the NodeDef, or nothing.
template <typename Operator>
OpPointer Parse(NodeDef& node) {
  if constexpr (std::is_constructible_v<Operator, NodeDef&>) {
    return OpPointer(static_cast<const Op*>(new Operator(node)));
  } else {
    return OpPointer(static_cast<const Op*>(new Operator()));
  }
}

class Registry {
 public:
  // Holds the built-in operators. Optional libraries add theirs before any model is loaded.
  static Registry& Global();

  void Add(const OpSchema& schema);

  const OpSchema* Find(std::string_view domain, std::string_view name) const;
  const std::vector<OpSchema>& schemas() const { return schemas_; }

 private:
  std::vector<OpSchema> schemas_;  // By domain, then name.
};

// Checks the counts of inputs and outputs, and runs the parser. The constants that it supplies are added to `graph`.
// `inputs` and `outputs` hold kNoValue where a name is ""; the presence flags of `definition` are filled from them.
Node MakeNode(Graph& graph, std::string name, NodeDef definition, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs);

}  // namespace ortlite
