#pragma once

#include "core/error.h"
#include "core/graph/node_def.h"
#include "core/tensor/dtype.h"

namespace ortlite {

// The attribute stash_type. Some exporters write 0, which names no type, for the default.
inline DType StashType(const NodeDef& node) {
  if (node.GetInt("stash_type", 0) == 0) return DType::kFloat32;
  const DType dtype = node.GetDType("stash_type");
  if (!kFloatTypes.Has(dtype)) Invalid("stash_type is {}, but must be a float type", Name(dtype));
  return dtype;
}

}  // namespace ortlite
