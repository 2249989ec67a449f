#include "tools/grammar/values.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/error.h"
#include "tools/arguments.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr double kMostReal = 1e9;
constexpr int64_t kMostSize = 1'000'000'000;

// CLI11's own conversions read "010" as octal, wrap "-1" into an unsigned number and let "nan" through a range check.
template <typename Number>
std::optional<Number> Parse(std::string_view text, Number least, Number most) {
  const std::optional<Number> number = ParseNumber<Number>(text);
  return number && *number >= least && *number <= most ? number : std::nullopt;
}

[[noreturn]] void Refuse(const std::string& text, std::string_view wanted) {
  throw UsageError(fmt::format("{} is not {}", Quoted(text), wanted));
}

}  // namespace

uint64_t ParseWhole(const std::string& text, uint64_t least, uint64_t most) {
  if (const auto number = Parse(text, least, most)) return *number;
  Refuse(text, fmt::format("a whole number from {} to {}", least, most));
}

double ParseReal(const std::string& text, double least) {
  if (const auto number = Parse(text, least, kMostReal)) return *number;
  Refuse(text, fmt::format("a number from {} to {}", least, kMostReal));
}

int64_t ParseBytes(const std::string& text) {
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789."));
  const std::string unit = Lowercase(text.substr(digits));
  double bytes = Parse(text.substr(0, digits), 0.0, 0x1p62).value_or(0);
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (matches && bytes >= 1 && bytes < 0x1p62) return static_cast<int64_t>(bytes);
    bytes *= 1024;
  }
  Refuse(text, "a size such as 512M or 2G");
}

Shape ParseSizes(const std::string& text, int64_t least) {
  Shape sizes;
  for (const std::string& part : Split(text, "xX,")) {
    const std::optional<int64_t> size = Parse(part, least, kMostSize);
    if (!size) Refuse(text, fmt::format("a size of {} or more, such as 256, or several, such as 640x480", least));
    sizes.push_back(*size);
  }
  return sizes;
}

size_t ParseChoice(const std::string& text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, Lowercase(text));
  if (found == choices.end()) Refuse(text, fmt::format("one of {}.{}", Join(choices, ", "), Suggestion(text, choices)));
  return found - choices.begin();
}

std::string ParsePath(const std::string& text) {
  if (text.empty()) throw UsageError("the path is empty");
  return text;
}

}  // namespace ortlite::cli
