#pragma once

#include <string>

#include "ortlite/value.h"

namespace ortlite {

// Reads a .pb file of ONNX's test-data layout. Such a file does not say what it is, so `declared.kind` and
// `declared.optional` choose between TensorProto, SequenceProto, MapProto and OptionalProto. An empty sequence
// or map takes the declared types.
Value ReadValueProto(const std::string& path, const ValueInfo& declared);

}  // namespace ortlite
