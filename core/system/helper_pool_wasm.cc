#include "core/system/helper_pool_wasm.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "core/system/helper_pool.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

class WorkerPool;

struct HelperCall {
  WorkerPool* pool;
  int worker;
};

// The calls that no helper has taken yet. A page's main thread may not sleep, so only helpers ever do.
class CallQueue {
 public:
  void Add(HelperCall call) {
    {
      const std::lock_guard lock(mutex_);
      calls_.push_back(call);
    }
    Wake(1);
  }

  // Nothing once it is closed.
  std::optional<HelperCall> Take() {
    constexpr int64_t kForEver = -1;
    for (;;) {
      const int32_t seen = changes_;
      if (closed_) return std::nullopt;
      if (const std::optional<HelperCall> call = TakeIfAny()) return call;
      __builtin_wasm_memory_atomic_wait32(reinterpret_cast<int32_t*>(&changes_), seen, kForEver);
    }
  }

  // It takes no lock, which a thread that has crashed may hold.
  void Close() {
    closed_ = true;
    Wake(UINT32_MAX);
  }

  // Returns how many there were.
  int Withdraw(const WorkerPool* pool) {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(std::erase_if(calls_, [&](const HelperCall& call) { return call.pool == pool; }));
  }

 private:
  void Wake(uint32_t helpers) {
    ++changes_;
    __builtin_wasm_memory_atomic_notify(reinterpret_cast<int32_t*>(&changes_), helpers);
  }

  std::optional<HelperCall> TakeIfAny() {
    const std::lock_guard lock(mutex_);
    if (calls_.empty()) return std::nullopt;
    const HelperCall call = calls_.front();
    calls_.erase(calls_.begin());
    return call;
  }

  std::mutex mutex_;
  std::vector<HelperCall> calls_;
  std::atomic<bool> closed_ = false;
  std::atomic<int32_t> changes_ = 0;  // Helpers sleep on it. It may wrap around.
};

CallQueue queue;
std::atomic<int> helper_count = 0;

class WorkerPool final : public HelperPool {
 public:
  WorkerPool(int helpers, Help help) : help_(std::move(help)), size_(helpers) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() override {
    open_calls_ -= queue.Withdraw(this);
    while (open_calls_ > 0) std::this_thread::yield();
  }

  int size() const override { return size_; }

  void Call(int worker) override {
    queue.Add({this, worker});
    ++open_calls_;  // Only once Add has not thrown. A quick helper takes the count below 0 for a moment.
  }

  void Answer(int worker) {
    help_(worker);
    --open_calls_;
  }

 private:
  Help help_;
  int size_;
  std::atomic<int> open_calls_ = 0;
};

}  // namespace

void JoinHelpers() { ++helper_count; }

void ServePools() {
  while (const std::optional<HelperCall> call = queue.Take()) call->pool->Answer(call->worker);
}

void DismissHelpers() { queue.Close(); }

int AvailableCores() { return 1 + helper_count; }

std::unique_ptr<HelperPool> MakeUsualPool(int helpers, HelperPool::Help help) {
  return std::make_unique<WorkerPool>(std::min<int>(helpers, helper_count), std::move(help));
}

}  // namespace ortlite
