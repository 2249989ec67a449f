#include "tools/support/text.h"

#include <algorithm>
#include <cstdio>
#include <new>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace ortlite::cli {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> earlier;
  std::vector<size_t> last(b.size() + 1);
  std::iota(last.begin(), last.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::vector<size_t> row(b.size() + 1, i);
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], earlier[j - 2] + 1);
    }
    earlier = std::exchange(last, std::move(row));
  }
  return last.back();
}

}  // namespace

std::string MessageOf(const std::exception& error) {
  if (dynamic_cast<const Error*>(&error) != nullptr) return error.what();
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory";
  return Printable(error.what());
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != &parts.front()) text += separator;
    text += part;
  }
  return text;
}

std::string QuotedList(std::vector<std::string> names) {
  for (std::string& name : names) name = Quoted(name);
  return Join(names, ", ");
}

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

std::string Lowercase(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string Truncated(const std::string& text, size_t bytes) {
  constexpr size_t kMostContinuations = 3;
  const size_t least = bytes - std::min(bytes, kMostContinuations);
  while (bytes > least && bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string BytesText(int64_t bytes) {
  if (bytes < 1024) return Counted(bytes, "byte");
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) units.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", amount, units[0]);
}

std::string MagnitudeText(double amount) {
  if (amount < 1e4) return fmt::format("{:.0f}", amount);
  std::string_view units = "kMGTPE";
  for (amount /= 1e3; amount >= 1e3 && units.size() > 1; amount /= 1e3) units.remove_prefix(1);
  return fmt::format("{:.1f} {}", amount, units[0]);
}

std::string Suggestion(std::string_view typed, const std::vector<std::string>& known) {
  constexpr size_t kLongest = 500;  // The distance takes quadratic time.
  const std::string wanted = Lowercase(std::string(typed));
  const size_t letters = wanted.size() - std::min(wanted.size(), wanted.find_first_not_of('-'));
  const size_t allowed = letters < 2 ? 0 : std::max<size_t>(1, letters / 3);
  const std::string* best = nullptr;
  size_t least = allowed + 2;
  for (const std::string& name : known) {
    if (std::max(name.size(), wanted.size()) > kLongest) continue;
    const std::string candidate = Lowercase(name);
    size_t distance = EditDistance(wanted, candidate);
    if (distance > allowed) distance = allowed + (letters >= 3 && candidate.find(wanted) != std::string::npos ? 1 : 2);
    if (distance < least) std::tie(best, least) = std::pair(&name, distance);
  }
  return best != nullptr ? fmt::format(" Did you mean {}?", Quoted(*best)) : "";
}

void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += alignment[column] == 'r' ? padding + row[column] : row[column] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace ortlite::cli
