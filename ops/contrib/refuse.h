// For options of com.microsoft operators that change the result and that we do not implement.
#pragma once

#include <string_view>

#include "core/error.h"
#include "core/node_def.h"

namespace ortlite {

inline void RefuseInput(const NodeDef& node, int index, std::string_view name) {
  if (node.HasInput(index)) Unsupported("the input {} is not supported", name);
}

inline void RefuseFlag(const NodeDef& node, std::string_view name) {
  if (node.GetInt(name, 0) != 0) Unsupported("{}={} is not supported", name, node.GetInt(name));
}

}  // namespace ortlite
