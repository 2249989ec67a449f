// The host's side of the C ABI of custom operators, for plug-ins and the C API.
#pragma once

#include <string>
#include <vector>

#include "ortlite/custom_operator.h"
#include "ortlite/plugin_c.h"

namespace ortlite {

// Validates `set`, and keeps only its function pointers and their user data.
std::vector<CustomOperator> OperatorsOf(const OrtliteOperatorSet& set);

// A view of `tensor`. Strings are listed in `strings`, which must last as long as the view.
OrtliteArray ArrayOf(const Tensor& tensor, std::vector<OrtliteString>& strings);

// These check what a caller in C gave.
Shape ShapeOf(const int64_t* shape, size_t rank);
std::string StringOf(OrtliteString text);

// Inside a catch block: the status and the message of the exception.
OrtliteStatus DescribeException(std::string& message) noexcept;

}  // namespace ortlite
