#include "core/helper_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace ortlite {
namespace {

class TbbPool final : public HelperPool {
 public:
  TbbPool(int helpers, Help help) : help_(std::move(help)), size_(helpers), arena_(helpers + 1), calls_(context_) {}
  TbbPool(const TbbPool&) = delete;
  TbbPool& operator=(const TbbPool&) = delete;
  ~TbbPool() noexcept override {
    if (arena_.is_active()) arena_.execute([&] { calls_.wait(); });
  }

  int size() const override { return size_; }

  // A spawned task may wake no worker if the last is just falling asleep, and would then wait for ever.
  void Call(int worker) override {
    arena_.enqueue(calls_.defer([this, worker] { help_(worker); }));
  }

 private:
  Help help_;
  int size_;
  tbb::task_arena arena_;
  tbb::task_group_context context_{tbb::task_group_context::isolated};  // From any task that the caller is in.
  tbb::task_group calls_;
};

class PlainPool final : public HelperPool {
 public:
  PlainPool(int helpers, Help help) : help_(std::move(help)), called_(helpers + 1, false) {
    for (int worker = 1; worker <= helpers; ++worker) {
      threads_.emplace_back([this, worker](const std::stop_token& stop) { Serve(worker, stop); });
    }
  }

  int size() const override { return static_cast<int>(threads_.size()); }

  void Call(int worker) override {
    const std::lock_guard lock(mutex_);
    called_[worker] = true;
    changed_.notify_all();
  }

 private:
  void Serve(int worker, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&]() -> bool { return called_[worker]; })) {
      called_[worker] = false;
      lock.unlock();
      help_(worker);
      lock.lock();
    }
  }

  Help help_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<bool> called_;  // By worker.
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<HelperPool> MakeTbbPool(int helpers, HelperPool::Help help) {
  // Asked for more than it has, oneTBB prints a warning.
  const size_t limit = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return std::make_unique<TbbPool>(static_cast<int>(std::min<size_t>(helpers, limit - 1)), std::move(help));
}

std::unique_ptr<HelperPool> MakePlainPool(int helpers, HelperPool::Help help) {
  return std::make_unique<PlainPool>(helpers, std::move(help));
}

}  // namespace ortlite
