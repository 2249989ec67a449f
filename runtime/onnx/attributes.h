// Attributes and declared types.
#pragma once

#include <string>

#include "core/graph/node_def.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {

// Throws for maps and other types that no Value can hold.
ValueInfo ToValueInfo(const std::string& name, const proto::TypeProto& type);

// Any attribute but a graph. A sparse tensor becomes a dense one.
Attribute ToAttribute(const std::string& name, const proto::AttributeProto& message, TensorReader& tensors);

}  // namespace ortlite
