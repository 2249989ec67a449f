#include "tools/support/numbers.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/tensor/convert.h"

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

Range RangeOf(const Tensor& tensor) {
  Range range;
  if (!kRealTypes.Has(tensor.dtype())) return range;
  Exact least = 0;
  Exact most = 0;
  for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
    WithWideBlock(tensor, first, [&](const auto& block) {
      int64_t low = -1;
      int64_t high = -1;
      for (int64_t at = 0; at < std::ssize(block); ++at) {
        if (std::isnan(block[at])) {
          ++range.nans;
          continue;
        }
        if (low < 0 || block[at] < block[low]) low = at;
        if (high < 0 || block[at] > block[high]) high = at;
      }
      if (low < 0) return;
      if (range.least < 0 || block[low] < least) std::tie(least, range.least) = std::pair(block[low], first + low);
      if (range.most < 0 || block[high] > most) std::tie(most, range.most) = std::pair(block[high], first + high);
    });
  }
  return range;
}

Tensor ConvertTensor(const Tensor& tensor, DType dtype) {
  Tensor converted(dtype, tensor.shape());
  for (int64_t first = 0; first < tensor.size(); first += kBlockSize) {
    WithWideBlock(tensor, first, [&](const auto& block) { Narrow(std::span(block), converted, first); });
  }
  return converted;
}

}  // namespace ortlite::cli
