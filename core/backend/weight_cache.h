#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>

#include "core/function_ref.h"
#include "core/system/fork_safe_mutex.h"

namespace ortlite {

// Names one form of a constant. Whoever makes the form declares a struct for it, whose fields are everything but the
// constant that the form depends on. Keys of different types never meet.
class FormKey {
 public:
  template <typename Key>
    requires std::is_aggregate_v<Key>
  explicit FormKey(Key key)
      : key_(std::move(key)), equal_([](const std::any& own, const std::any& other) {
          const Key* like = std::any_cast<Key>(&other);
          return like != nullptr && *like == *std::any_cast<Key>(&own);
        }) {}

  bool operator==(const FormKey& other) const { return equal_(key_, other.key_); }

 private:
  std::any key_;
  bool (*equal_)(const std::any& own, const std::any& other);
};

// Forms of constants that took work to make: packed, widened, reordered or uploaded. Shared by all plans of a model,
// and safe between threads. An entry lasts as long as its constant does, unless it goes unused: see Age.
class WeightCache {
 public:
  using Maker = FunctionRef<std::shared_ptr<void>()>;

  // What `make` gave, or now gives, for the constant at `data` that `owner` keeps alive.
  std::shared_ptr<void> Get(const std::shared_ptr<void>& owner, const void* data, FormKey key, Maker make);

  // Host memory for an entry. Small ones share huge pages, since a run reads through all of them.
  std::shared_ptr<void> Allocate(int64_t bytes);

  // Call it whenever a plan is dropped. An entry that nothing else has held for some dozens of calls is dropped too,
  // since a constant may have another form for each shape.
  void Age();

 private:
  struct Entry {
    FormKey key;
    std::weak_ptr<void> source;
    std::shared_ptr<void> made;
    int idle_sweeps = 0;
  };

  // The caller holds the mutex.
  const Entry* Find(const void* data, const FormKey& key) const;

  ForkSafeMutex mutex_;
  std::multimap<const void*, Entry> entries_;
  size_t next_sweep_ = 64;
  int64_t age_ = 0;
  std::shared_ptr<void> slab_;
  int64_t slab_bytes_ = 0;
  int64_t slab_used_ = 0;
  int64_t allocated_ = 0;
};

}  // namespace ortlite
