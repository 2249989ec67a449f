// Text for people.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/value.h"

namespace ortlite::cli {

// Writes a remark to standard error.
void Note(std::string_view text);

// What to tell the user about any exception.
std::string MessageOf(const std::exception& error);

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// "float32[batch,3,?,?]", "optional sequence of int64"
std::string DescribeType(const ValueInfo& info);

// One element in the fewest digits that identify it, and its place as "[0,2,1]".
std::string ElementText(const Tensor& tensor, int64_t position);
std::string IndexText(const Shape& shape, int64_t position);

// Prints rows in columns. `alignment` has an 'l' or an 'r' for each.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

}  // namespace ortlite::cli
