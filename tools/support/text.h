// Text for people.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/value.h"

namespace ortlite::cli {

// What to tell the user about any exception.
std::string MessageOf(const std::exception& error);

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// The parts between any of `separators`; empty ones too.
std::vector<std::string> Split(std::string_view text, std::string_view separators);
std::string Lowercase(std::string text);

// The start of valid UTF-8, cut between characters.
std::string Truncated(const std::string& text, size_t bytes);

// "1 file", "3 files"; "12.5 MiB"; "25.6 M"
std::string Counted(int64_t count, std::string_view noun);
std::string BytesText(int64_t bytes);
std::string MagnitudeText(double amount);

// " Did you mean "conv1"?" if one of `known` is near to `typed`, else nothing.
std::string Suggestion(std::string_view typed, const std::vector<std::string>& known);

// "float32[batch,3,?,?]", "optional sequence of int64"
std::string DescribeType(const ValueInfo& info);

// One element in the fewest digits that identify it, and its place as "[0,2,1]".
std::string ElementText(const Tensor& tensor, int64_t position);
std::string IndexText(const Shape& shape, int64_t position);

// "float32[2,3], min 0, max 5, 1 NaN"
std::string SummaryText(const Tensor& tensor);

// Prints rows in columns. `alignment` has an 'l' or an 'r' for each.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

}  // namespace ortlite::cli
