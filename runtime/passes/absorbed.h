#pragma once

#include <map>
#include <string>
#include <vector>

namespace ortlite {

struct SourceNode {
  std::string name;
  std::string op_type;
};

// For profiles. By the name of a node that a rewrite made: the other nodes of the model whose work it does, in order.
using Absorbed = std::map<std::string, std::vector<SourceNode>>;

}  // namespace ortlite
