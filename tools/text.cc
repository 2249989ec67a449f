#include "tools/text.h"

#include <algorithm>
#include <cstdio>
#include <new>

#include "core/convert.h"
#include "core/dtype.h"
#include "core/error.h"
#include "core/shape.h"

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

}  // namespace

void Note(std::string_view text) { fmt::print(stderr, "note: {}\n", text); }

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
