// A value of any kind as the tensors that it is made of.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ortlite/value.h"

namespace ortlite {

// "a tensor", "a sequence of maps", ...
std::string_view KindName(ValueKind kind);

inline bool HoldsMaps(ValueKind kind) { return kind == ValueKind::kMap || kind == ValueKind::kMapSequence; }

// Those of maps are the keys, and then the values.
std::span<const Tensor> TensorsOf(const Value& value);

// The reverse of TensorsOf. `dtype` matters for a sequence, which may be empty.
Value ValueOf(ValueKind kind, DType dtype, std::vector<Tensor> tensors);

}  // namespace ortlite
