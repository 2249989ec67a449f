#include "runtime/passes/constant_pool.h"

#include <algorithm>
#include <string_view>

#include "core/tensor/elements.h"

namespace ortlite {
namespace {

// Of evenly spaced samples. Where two constants differ only between those, one of them is not shared.
size_t RoughHash(const Tensor& constant) {
  constexpr size_t kSampleBytes = 64;
  const std::string_view bytes(static_cast<const char*>(constant.data()), constant.byte_size());
  size_t hash = bytes.size() + constant.shape()[0];
  for (size_t first = 0; first < bytes.size(); first += std::max(bytes.size() / 64, kSampleBytes)) {
    hash = hash * 1'000'003 + std::hash<std::string_view>()(bytes.substr(first, kSampleBytes));
  }
  return hash;
}

}  // namespace

Tensor ConstantPool::Share(Tensor constant) {
  constexpr int64_t kCheapToPack = 256;  // Elements.
  if (constant.size() <= kCheapToPack || constant.dtype() == DType::kString) return constant;
  const size_t hash = RoughHash(constant);
  Tensor pooled;
  {
    const std::lock_guard lock(mutex_);
    pooled = by_hash_.try_emplace(hash, constant).first->second;
  }
  return pooled.data() == constant.data() || Identical(pooled, constant) ? pooled : constant;
}

void ConstantPool::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_hash_, [](const auto& entry) { return entry.second.owner().use_count() == 1; });
}

}  // namespace ortlite
