// Reading and writing plain text.
#pragma once

#include <charconv>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ortlite::cli {

// What to tell the user about any exception.
std::string MessageOf(const std::exception& error);

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// Each in quotation marks, with commas between.
std::string QuotedList(std::vector<std::string> names);

// Nothing unless all of the text is one number that the type can hold.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// The parts between any of `separators`; empty ones too.
std::vector<std::string> Split(std::string_view text, std::string_view separators);
std::string Lowercase(std::string text);

// At most `bytes` from the start. Valid UTF-8 is cut between characters.
std::string Truncated(const std::string& text, size_t bytes);

// "1 file", "3 files"; "12.5 MiB"; "25.6 M"
std::string Counted(int64_t count, std::string_view noun);
std::string BytesText(int64_t bytes);
std::string MagnitudeText(double amount);

// " Did you mean "conv1"?" if one of `known` is near to `typed`, else nothing.
std::string Suggestion(std::string_view typed, const std::vector<std::string>& known);

// Prints rows in columns. `alignment` has an 'l' or an 'r' for each.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

}  // namespace ortlite::cli
