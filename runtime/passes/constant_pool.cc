#include "runtime/passes/constant_pool.h"

#include "core/elements.h"
#include "runtime/passes/typed_graph.h"

namespace ortlite {

Tensor ConstantPool::Share(Tensor constant) {
  constexpr int64_t kCheapToPack = 256;  // Elements.
  if (constant.size() <= kCheapToPack || constant.dtype() == DType::kString) return constant;
  const size_t hash = HashOf(constant);
  const std::lock_guard lock(mutex_);
  const Tensor& pooled = by_hash_.try_emplace(hash, constant).first->second;
  return pooled.data() == constant.data() || Identical(pooled, constant) ? pooled : constant;
}

void ConstantPool::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_hash_, [](const auto& entry) { return entry.second.owner().use_count() == 1; });
}

}  // namespace ortlite
