// Holding a result against the expected one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ortlite/value.h"

namespace ortlite::cli {

// A float may be off by absolute + relative * |expected| + spread * (the expected tensor's standard deviation).
// The defaults are those of ONNX's backend tests.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
  double spread = 0;
};

// Over the pairs of elements in which both are finite.
struct ErrorStatistics {
  double largest = 0;
  double mean = 0;
  double root_mean_square = 0;
  double deviation = 0;  // Of the expected elements.
};

struct Comparison {
  std::optional<std::string> difference;  // How the values differ, if they do.
  int64_t mismatches = 0;
  std::optional<ErrorStatistics> errors;  // For numeric tensors of one type and shape.
};

// Kinds, types, shapes, integers and strings must be equal; NaN equals NaN. The order of a map's keys does not count.
Comparison Compare(const Value& got, const Value& expected, Tolerance tolerance);

}  // namespace ortlite::cli
