#include "tools/support/text.h"

#include <algorithm>
#include <cstdio>
#include <new>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/convert.h"
#include "core/dtype.h"
#include "core/error.h"
#include "core/shape.h"
#include "tools/support/numbers.h"

namespace ortlite::cli {
namespace {

template <typename Wide>
Wide ElementAs(const Tensor& tensor, int64_t position) {
  Wide value{};
  Widen<Wide>(tensor, position, {&value, 1});
  return value;
}

template <typename Part>
std::string ComplexText(const Tensor& tensor, int64_t position) {
  const Part* parts = static_cast<const Part*>(tensor.data()) + 2 * position;
  return fmt::format("{}{:+}j", parts[0], parts[1]);
}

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
  while (bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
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

std::string DescribeType(const ValueInfo& info) {
  std::string text = info.optional ? "optional " : "";
  if (info.kind == ValueKind::kSequence) text += "sequence of ";
  text += info.dtype == DType::kUndefined ? "any type" : Name(info.dtype);
  if (!info.shape) return text;
  std::vector<std::string> sizes;
  for (const Dimension& dimension : *info.shape) {
    const std::string name = dimension.name.empty() ? "?" : Printable(dimension.name);
    sizes.push_back(dimension.size ? std::to_string(*dimension.size) : name);
  }
  return fmt::format("{}[{}]", text, Join(sizes, ","));
}

std::string ElementText(const Tensor& tensor, int64_t position) {
  switch (tensor.dtype()) {
    case DType::kString:
      return Quoted(tensor.values<std::string>()[position]);
    case DType::kBool:
      return ElementAs<int64_t>(tensor, position) != 0 ? "true" : "false";
    case DType::kComplex64:
      return ComplexText<float>(tensor, position);
    case DType::kComplex128:
      return ComplexText<double>(tensor, position);
    case DType::kUint64:
      return std::to_string(ElementAs<uint64_t>(tensor, position));
    case DType::kFloat64:
      return fmt::format("{}", ElementAs<double>(tensor, position));
    default:
      if ((kIntegerTypes | kTinyIntegerTypes).Has(tensor.dtype())) {
        return std::to_string(ElementAs<int64_t>(tensor, position));
      }
      return fmt::format("{}", ElementAs<float>(tensor, position));
  }
}

std::string IndexText(const Shape& shape, int64_t position) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return ToString(index);
}

std::string SummaryText(const Tensor& tensor) {
  std::string text = ToString(TypeOf(tensor));
  const Range range = RangeOf(tensor);
  if (range.least < 0) return range.nans > 0 ? text + ", all NaN" : text;
  text += fmt::format(", min {}, max {}", ElementText(tensor, range.least), ElementText(tensor, range.most));
  return range.nans > 0 ? fmt::format("{}, {} NaN", text, range.nans) : text;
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
