// For parsers: attributes and inputs that a node may not have.
#pragma once

#include <initializer_list>
#include <string_view>

#include "core/error.h"
#include "core/graph/node_def.h"

namespace ortlite {

// These two are for options that change the result and that we do not implement.
inline void RefuseInput(const NodeDef& node, int index, std::string_view name) {
  if (node.HasInput(index)) Unsupported("the input {} is not supported", name);
}

inline void RefuseFlag(const NodeDef& node, std::string_view name) {
  if (node.GetInt(name, 0) != 0) Unsupported("{}={} is not supported", name, node.GetInt(name));
}

// For attributes that a shared parser reads, but that mean nothing to this operator.
inline void RefuseAttributes(const NodeDef& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.Has(name)) Unsupported("the attribute \"{}\" is not supported here", name);
  }
}

}  // namespace ortlite
