#include "core/backend/weight_cache.h"

#include <algorithm>

#include "core/system/allocator.h"
#include "core/tensor/shape.h"

namespace ortlite {

std::shared_ptr<void> WeightCache::Allocate(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  constexpr int64_t kSmallModelBytes = 1 << 20;  // Clearing a huge page would be much of such a model's start.
  const std::lock_guard lock(mutex_);
  // By now the lasting forms are packed. One that serves a single shape should not keep a whole slab alive.
  if (age_ > 0) return AllocateLasting(bytes);
  allocated_ += bytes;
  if (bytes > slab_bytes_ - slab_used_) {
    // Slabs grow with the model, so that the unused end of the last is small beside the rest.
    const int64_t slab_bytes = std::min(RoundUp(allocated_ / 2 + 1, kHugePage), 8 * kHugePage);
    if (bytes > slab_bytes / 3 || allocated_ < kSmallModelBytes) return AllocateLasting(bytes);
    slab_ = AllocateLasting(slab_bytes);
    slab_bytes_ = slab_bytes;
    slab_used_ = 0;
  }
  std::shared_ptr<void> part(slab_, static_cast<std::byte*>(slab_.get()) + slab_used_);
  slab_used_ += RoundUp(bytes, kAlignment);
  return part;
}

const WeightCache::Entry* WeightCache::Find(const void* data, const FormKey& key) const {
  for (auto [item, end] = entries_.equal_range(data); item != end; ++item) {
    // Once a constant has gone, another may get its address.
    if (!item->second.source.expired() && item->second.key == key) return &item->second;
  }
  return nullptr;
}

std::shared_ptr<void> WeightCache::Get(const std::shared_ptr<void>& owner, const void* data, FormKey key, Maker make) {
  {
    const std::lock_guard lock(mutex_);
    if (const Entry* found = Find(data, key)) return found->made;
  }
  const MemoryScope scope(MemoryScope::Use::kWeights);
  // Parts of a slab share one count of owners, and Age needs that of each.
  const auto holder = std::make_shared<std::shared_ptr<void>>(make());
  std::shared_ptr<void> made(holder, holder->get());
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.source.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  if (const Entry* found = Find(data, key)) return found->made;  // Another thread was faster.
  return entries_.emplace(data, Entry{std::move(key), owner, std::move(made)})->second.made;
}

void WeightCache::Age() {
  constexpr int64_t kCallsPerSweep = 16;
  constexpr int kMostIdleSweeps = 4;
  const std::lock_guard lock(mutex_);
  if (++age_ % kCallsPerSweep != 0) return;
  for (auto item = entries_.begin(); item != entries_.end();) {
    Entry& entry = item->second;
    entry.idle_sweeps = entry.made.use_count() == 1 ? entry.idle_sweeps + 1 : 0;
    item = entry.source.expired() || entry.idle_sweeps > kMostIdleSweeps ? entries_.erase(item) : std::next(item);
  }
}

}  // namespace ortlite
