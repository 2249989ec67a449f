// The pools of a platform that has oneTBB. Any other leaves this file out, and defines MakeUsualPool itself.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include "core/system/helper_pool.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

// An arena of oneTBB that is its holder's alone. oneTBB never frees one that ends before a worker has answered its
// last call, as that of a short session does, so arenas are passed on and not destroyed.
class BorrowedArena {
 public:
  explicit BorrowedArena(int threads) {
    const std::lock_guard lock(shelf().mutex);
    std::list<tbb::task_arena>& idle = shelf().idle;
    const auto found = std::ranges::find(idle, threads, &tbb::task_arena::max_concurrency);
    if (found == idle.end()) {
      held_.emplace_back(threads);
    } else {
      held_.splice(held_.end(), idle, found);
    }
  }
  BorrowedArena(const BorrowedArena&) = delete;
  BorrowedArena& operator=(const BorrowedArena&) = delete;
  ~BorrowedArena() {
    const std::lock_guard lock(shelf().mutex);
    shelf().idle.splice(shelf().idle.begin(), held_);
  }

  tbb::task_arena* operator->() { return &held_.front(); }

 private:
  struct Shelf {
    std::mutex mutex;
    std::list<tbb::task_arena> idle;
  };

  // It outlives the application's static sessions.
  static Shelf& shelf() {
    static auto* instance = new Shelf;
    return *instance;
  }

  std::list<tbb::task_arena> held_;  // One, in a list so that giving it back allocates nothing.
};

class TbbPool final : public HelperPool {
 public:
  TbbPool(int helpers, Help help) : help_(std::move(help)), size_(helpers), arena_(helpers + 1), calls_(context_) {}
  TbbPool(const TbbPool&) = delete;
  TbbPool& operator=(const TbbPool&) = delete;
  ~TbbPool() noexcept override {
    if (arena_->is_active()) arena_->execute([&] { calls_.wait(); });
  }

  int size() const override { return size_; }

  // A spawned task may wake no worker if the last is just falling asleep, and would then wait for ever.
  void Call(int worker) override {
    arena_->enqueue(calls_.defer([this, worker] { help_(worker); }));
  }

 private:
  Help help_;
  int size_;
  BorrowedArena arena_;
  tbb::task_group_context context_{tbb::task_group_context::isolated};  // From any task that the caller is in.
  tbb::task_group calls_;
};

}  // namespace

std::unique_ptr<HelperPool> MakeTbbPool(int helpers, HelperPool::Help help) {
  // Asked for more than it has, oneTBB prints a warning.
  const size_t limit = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return std::make_unique<TbbPool>(static_cast<int>(std::min<size_t>(helpers, limit - 1)), std::move(help));
}

std::unique_ptr<HelperPool> MakeUsualPool(int helpers, HelperPool::Help help) {
  constexpr int64_t kNone = -1;
  static std::atomic<int64_t> depth_with_tbb = kNone;
  if (depth_with_tbb == kNone) depth_with_tbb = ForkDepth();
  if (depth_with_tbb == ForkDepth()) return MakeTbbPool(helpers, std::move(help));
  return MakePlainPool(std::min(helpers, AvailableCores() - 1), std::move(help));
}

}  // namespace ortlite
