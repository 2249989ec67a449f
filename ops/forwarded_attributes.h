// For operators that wrap another one, and take its attributes beside their own.
#pragma once

#include <string_view>

#include "core/graph/node_def.h"

namespace ortlite {

// Shows the attributes that are still unread to the parser of the default-domain operator `op_type`. Those that it
// reads count as read, and are returned for Builder::Add.
Attributes ForwardedAttributes(const NodeDef& node, std::string_view op_type);

}  // namespace ortlite
