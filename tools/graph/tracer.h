// The shapes in a model, found without reading its weights or running it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "ortlite/model.h"
#include "ortlite/session.h"
#include "tools/graph/outline.h"

namespace ortlite::cli {

struct Trace {
  // In the primitive operators that nodes expand to, each under its node's name. Its outputs are those that were asked
  // for, or kNoValue where the way to one is blocked.
  Graph graph;
  std::map<std::string, TensorType> types;  // Of the model's tensors, as far as they are known.
  std::vector<NodeProblem> problems;        // The nodes that refuse their inputs.
  std::optional<std::string> dynamic_node;  // The first whose shapes depend on data.
};

class Tracer {
 public:
  Tracer(const std::string& path, const std::vector<CustomOperator>& operators, const Limits& limits);

  // The inputs need no elements. Only what `outputs` depend on is traced.
  Trace Run(const std::vector<NamedValue>& inputs, const std::vector<std::string>& outputs) const;

 private:
  Graph model_;
  std::map<std::string, ValueId> ids_;
};

}  // namespace ortlite::cli
