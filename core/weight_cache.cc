#include "core/weight_cache.h"

namespace ortlite {

std::shared_ptr<void> WeightCache::Get(const std::shared_ptr<void>& owner, const void* data, std::string format,
                                       FunctionRef<std::shared_ptr<void>()> make) {
  const std::pair key(data, std::move(format));
  {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    // Once a constant has gone, another may get its address.
    if (found != entries_.end() && !found->second.source.expired()) return found->second.made;
  }
  std::shared_ptr<void> made = make();
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.source.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  Entry& entry = entries_[key];
  if (entry.source.expired()) entry = {owner, std::move(made)};
  return entry.made;
}

}  // namespace ortlite
