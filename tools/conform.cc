#include "tools/conform.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/shape.h"
#include "tools/numbers.h"
#include "tools/text.h"

namespace ortlite::cli {
namespace {

bool Fits(const Shape& shape, const std::vector<Dimension>& dimensions) {
  return std::ranges::equal(shape, dimensions, [](int64_t size, const Dimension& dimension) {
    return dimension.size.value_or(size) == size;
  });
}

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
  Note(fmt::format("input {}: added a batch axis, {} to {}", Quoted(declared.name), ToString(tensor.shape()),
                   ToString(batched)));
  return tensor.Reshaped(batched);
}

// Returns whether any element was rounded.
bool RequireValuesKept(const Tensor& tensor, const Tensor& converted, const ValueInfo& declared) {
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
      const int64_t position = first + static_cast<int64_t>(at);
      Invalid(
          "input {} is {}, and its value {} at {} does not fit the {} that the model takes. If it may change, "
          "convert the array yourself with x.astype(...)",
          Quoted(declared.name), Name(tensor.dtype()), ElementText(tensor, position),
          IndexText(tensor.shape(), position), Name(declared.dtype));
    }
  }
  return rounded;
}

Tensor ConformType(const Tensor& tensor, const ValueInfo& declared) {
  if (declared.dtype == DType::kUndefined || declared.dtype == tensor.dtype()) return tensor;
  if (!kRealTypes.Has(tensor.dtype()) || !kRealTypes.Has(declared.dtype)) {
    Invalid("input {} is {}, but the model takes {}. Convert the array with x.astype(...)", Quoted(declared.name),
            Name(tensor.dtype()), Name(declared.dtype));
  }
  Tensor converted = ConvertTensor(tensor, declared.dtype);
  std::string_view remark;
  if (RequireValuesKept(tensor, converted, declared)) remark = ", rounding to the nearest";
  if (tensor.dtype() == DType::kUint8 && kFloatTypes.Has(declared.dtype)) remark = ", without scaling";
  Note(fmt::format("input {}: converted {} to {}{}", Quoted(declared.name), Name(tensor.dtype()), Name(declared.dtype),
                   remark));
  return converted;
}

}  // namespace

Tensor Conform(const Tensor& tensor, const ValueInfo& declared) {
  return ConformType(ConformShape(tensor, declared), declared);
}

}  // namespace ortlite::cli
