#include "tools/inputs/conform.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"

namespace ortlite::cli {
namespace {

// Advice if the array fits with its channels at the other end. `batched` is its shape with a batch axis.
std::string ChannelAdvice(const Shape& batched, bool has_batch, const std::vector<Dimension>& dimensions) {
  if (batched.size() < 3) return {};
  const int channel_axis = has_batch ? 1 : 0;
  Shape moved = batched;
  std::rotate(moved.begin() + 1, moved.end() - 1, moved.end());
  if (Fits(moved, dimensions)) {
    return fmt::format(". The array seems to have its channels last: save np.moveaxis(x, -1, {})", channel_axis);
  }
  moved = batched;
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  if (Fits(moved, dimensions)) {
    return fmt::format(". The array seems to have its channels first: save np.moveaxis(x, {}, -1)", channel_axis);
  }
  return {};
}

Tensor ConformShape(const Tensor& tensor, const ValueInfo& declared) {
  if (!declared.shape || Fits(tensor.shape(), *declared.shape)) return tensor;
  const bool has_batch = tensor.shape().size() + 1 != declared.shape->size();
  Shape batched = tensor.shape();
  if (!has_batch) batched.insert(batched.begin(), 1);
  if (!Fits(batched, *declared.shape)) {
    Invalid("input {} has shape {}, but the model takes {}{}", Quoted(declared.name), ToString(tensor.shape()),
            DescribeType(declared), ChannelAdvice(batched, has_batch, *declared.shape));
  }
  Note(fmt::format("input {}: added a batch axis", Quoted(declared.name)));
  return tensor.Reshaped(batched);
}

struct Changes {
  bool rounded = false;
  std::optional<int64_t> lost;  // The position of a value that the new type cannot hold.
};

Changes ChangesOf(const Tensor& tensor, const Tensor& converted) {
  // A float is an approximation already. Nobody means an integer, or a float of 8 bits, to be one.
  const bool may_round = kFloatTypes.Has(tensor.dtype()) && kFloatTypes.Has(converted.dtype());
  bool rounded = false;
  for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
    const std::vector<Exact> before = ExactBlock(tensor, first);
    const std::vector<Exact> after = ExactBlock(converted, first);
    for (size_t at = 0; at < before.size(); ++at) {
      if (before[at] == after[at] || (std::isnan(before[at]) && std::isnan(after[at]))) continue;
      rounded = true;
      if (may_round && std::isfinite(after[at])) continue;
      return {true, first + static_cast<int64_t>(at)};
    }
  }
  return {rounded};
}

Tensor ConformType(const Tensor& tensor, const ValueInfo& declared) {
  if (declared.dtype == DType::kUndefined || declared.dtype == tensor.dtype()) return tensor;
  if (!kRealTypes.Has(tensor.dtype()) || !kRealTypes.Has(declared.dtype)) {
    Invalid("input {} is {}, but the model takes {}. Convert the array with x.astype(...)", Quoted(declared.name),
            Name(tensor.dtype()), Name(declared.dtype));
  }
  Tensor converted = ConvertTensor(tensor, declared.dtype);
  const auto [rounded, lost] = ChangesOf(tensor, converted);
  if (lost) {
    Invalid(
        "input {} is {}, and its value {} at {} does not fit the {} that the model takes. If it may change, "
        "convert the array yourself with x.astype(...)",
        Quoted(declared.name), Name(tensor.dtype()), ElementText(tensor, *lost), IndexText(tensor.shape(), *lost),
        Name(declared.dtype));
  }
  std::string_view remark = rounded ? ", rounding to the nearest" : "";
  if (tensor.dtype() == DType::kUint8 && kFloatTypes.Has(declared.dtype)) remark = ", without scaling";
  Note(fmt::format("input {}: converted {} to {}{}", Quoted(declared.name), Name(tensor.dtype()), Name(declared.dtype),
                   remark));
  return converted;
}

}  // namespace

bool Fits(const Shape& shape, const std::vector<Dimension>& dimensions) {
  return std::ranges::equal(shape, dimensions, [](int64_t size, const Dimension& dimension) {
    return dimension.size.value_or(size) == size;
  });
}

Tensor Conform(const Tensor& tensor, const ValueInfo& declared) {
  return ConformType(ConformShape(tensor, declared), declared);
}

Tensor ConformTypedValue(const Tensor& tensor, const ValueInfo& declared) {
  if (tensor.dtype() == declared.dtype) return tensor;
  std::optional<int64_t> lost = 0;
  Tensor converted;
  if (kRealTypes.Has(tensor.dtype()) && kRealTypes.Has(declared.dtype)) {
    converted = ConvertTensor(tensor, declared.dtype);
    lost = ChangesOf(tensor, converted).lost;
  }
  if (lost)
    Invalid("input {} is {}, which cannot hold {}", Quoted(declared.name), Name(declared.dtype),
            ElementText(tensor, *lost));
  return converted;
}

std::optional<int64_t> FirstLostValue(const Tensor& tensor, const Tensor& converted) {
  return ChangesOf(tensor, converted).lost;
}

}  // namespace ortlite::cli
