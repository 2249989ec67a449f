// The operators of ai.onnx.ml keep their parameters in attributes, often in one of several that differ by type.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/node_def.h"
#include "core/tensor/dtype.h"

namespace ortlite {

// What the schemas allow as features.
inline constexpr TypeSet kFeatureTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64};

// Refers to the attribute, which spares a forest's millions of entries a copy. Null if it is missing.
const Attribute* FindAttribute(const NodeDef& node, std::string_view name);

// Whichever of `names` has entries, as a tensor of rank 1; undefined if none has. Several are an error.
// A name tells the type: "...strings", "string_...", "...ints", "...int64...", "...tensor", or else floats.
Tensor OptionalList(const NodeDef& node, std::initializer_list<std::string_view> names);
Tensor RequiredList(const NodeDef& node, std::initializer_list<std::string_view> names);

// [N, C] as it is, and [C] as one row.
struct Table {
  int64_t rows = 0;
  int64_t columns = 0;
};
Table TableOf(const Shape& shape);

}  // namespace ortlite
