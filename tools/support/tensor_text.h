// Types and elements of tensors, as text for people.
#pragma once

#include <cstdint>
#include <string>

#include "ortlite/value.h"

namespace ortlite::cli {

// "float32[batch,3,?,?]", "optional sequence of int64", "map from string to float32"
std::string DescribeType(const ValueInfo& info);

// One element in the fewest digits that identify it, and its place as "[0,2,1]".
std::string ElementText(const Tensor& tensor, int64_t position);
std::string IndexText(const Shape& shape, int64_t position);

// "float32[2,3], min 0, max 5, 1 NaN"
std::string SummaryText(const Tensor& tensor);

}  // namespace ortlite::cli
