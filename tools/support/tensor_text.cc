#include "tools/support/tensor_text.h"

#include "core/error.h"
#include "core/tensor/dtype.h"
#include "core/tensor/element_as.h"
#include "core/tensor/shape.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

template <typename Part>
std::string ComplexText(const Tensor& tensor, int64_t position) {
  const Part* parts = static_cast<const Part*>(tensor.data()) + 2 * position;
  return fmt::format("{}{:+}j", parts[0], parts[1]);
}

}  // namespace

std::string DescribeType(const ValueInfo& info) {
  std::string text = info.optional ? "optional " : "";
  if (info.kind == ValueKind::kSequence) text += "sequence of ";
  if (HoldsMaps(info.kind))
    text +=
        fmt::format("{} from {} to ", info.kind == ValueKind::kMap ? "map" : "sequence of maps", Name(info.key_dtype));
  text += info.dtype == DType::kUndefined ? "any type" : Name(info.dtype);
  if (!info.shape || HoldsMaps(info.kind)) return text;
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

}  // namespace ortlite::cli
