#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/fork_safe_mutex.h"
#include "core/function_ref.h"

namespace ortlite {

// Forms of constants that took work to make: packed, widened, reordered or uploaded. Shared by all plans of a model,
// and safe between threads. An entry lasts as long as its constant does, unless it goes unused: see Age.
class WeightCache {
 public:
  // What `make` gave, or now gives, for the constant at `data` that `owner` keeps alive. `format` must tell apart
  // everything else that the result depends on.
  std::shared_ptr<void> Get(const std::shared_ptr<void>& owner, const void* data, std::string format,
                            FunctionRef<std::shared_ptr<void>()> make);

  // Host memory for an entry. Small ones share huge pages, since a run reads through all of them.
  std::shared_ptr<void> Allocate(int64_t bytes);

  // Call it whenever a plan is dropped. An entry that nothing else has held for some dozens of calls is dropped too,
  // since a constant may have another form for each shape.
  void Age();

 private:
  struct Entry {
    std::weak_ptr<void> source;
    std::shared_ptr<void> made;
    int idle_sweeps = 0;
  };

  ForkSafeMutex mutex_;
  std::map<std::pair<const void*, std::string>, Entry> entries_;
  size_t next_sweep_ = 64;
  int64_t age_ = 0;
  std::shared_ptr<void> slab_;
  int64_t slab_bytes_ = 0;
  int64_t slab_used_ = 0;
  int64_t allocated_ = 0;
};

}  // namespace ortlite
