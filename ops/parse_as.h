// For operators that leave their work to another built-in one.
#pragma once

#include <initializer_list>
#include <string_view>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// The operator `op_type` of `domain`, which is the default one at its newest opset or else the node's own. It has the
// outputs of `node`, and the inputs that `inputs` lists, in that order, or else all of them.
OpPointer ParseAs(const NodeDef& node, std::string_view domain, std::string_view op_type, Attributes attributes = {},
                  std::initializer_list<int> inputs = {});

}  // namespace ortlite
