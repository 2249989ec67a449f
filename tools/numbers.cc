#include "tools/numbers.h"

#include <algorithm>

#include "core/convert.h"

namespace ortlite::cli {
namespace {

// Calls `use` with a block of elements in a type that loses none of them.
template <typename Use>
auto WithWideBlock(const Tensor& tensor, int64_t first, const Use& use) {
  const auto widen = [&]<typename Wide>(Wide) {
    std::vector<Wide> block(std::min(kBlockSize, tensor.size() - first));
    Widen<Wide>(tensor, first, block);
    return use(block);
  };
  if (tensor.dtype() == DType::kUint64) return widen(uint64_t{});
  return kWholeTypes.Has(tensor.dtype()) ? widen(int64_t{}) : widen(double{});
}

}  // namespace

std::vector<Exact> ExactBlock(const Tensor& tensor, int64_t first) {
  return WithWideBlock(tensor, first, [](const auto& block) { return std::vector<Exact>(block.begin(), block.end()); });
}

Tensor ConvertTensor(const Tensor& tensor, DType dtype) {
  Tensor converted(dtype, tensor.shape());
  for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
    WithWideBlock(tensor, first, [&](const auto& block) { Narrow(std::span(block), converted, first); });
  }
  return converted;
}

}  // namespace ortlite::cli
