// Holding a result against the expected one.
#pragma once

#include <optional>
#include <string>

#include "ortlite/value.h"

namespace ortlite::cli {

// A float may be off by absolute + relative * |expected|. The defaults are those of ONNX's backend tests.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

// How two values differ, or nothing. Kinds, types, shapes, integers and strings must be equal; NaN equals NaN.
std::optional<std::string> Difference(const Value& got, const Value& expected, Tolerance tolerance);

}  // namespace ortlite::cli
