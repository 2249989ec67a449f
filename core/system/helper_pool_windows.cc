// Helpers from a thread pool of Windows, which the whole process shares. Threads of our own would have to be joined,
// and that hangs in the destructors of a DLL: a thread cannot end while another holds the loader's lock.
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "core/system/helper_pool.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

// Never closed. It has a thread for each core but the caller's.
struct SharedThreads {
  SharedThreads() {
    PTP_POOL pool = count > 0 ? CreateThreadpool(nullptr) : nullptr;
    if (pool == nullptr) {
      count = 0;
      return;
    }
    SetThreadpoolThreadMaximum(pool, count);
    // Otherwise the program chooses it, and some choose little.
    TP_POOL_STACK_INFORMATION stack = {.StackReserve = 4 << 20, .StackCommit = 64 << 10};
    SetThreadpoolStackInformation(pool, &stack);
    InitializeThreadpoolEnvironment(&environment);
    SetThreadpoolCallbackPool(&environment, pool);
  }

  int count = AvailableCores() - 1;
  TP_CALLBACK_ENVIRON environment{};
};

class SystemPool final : public HelperPool {
 public:
  SystemPool(int helpers, Help help, SharedThreads& threads) : help_(std::move(help)), helpers_(helpers) {
    for (Helper& helper : helpers_) {
      helper.pool = this;
      helper.work = CreateThreadpoolWork(Serve, &helper, &threads.environment);
      if (helper.work == nullptr) break;  // Loops get done with fewer.
      helper.worker = ++size_;
    }
  }
  SystemPool(const SystemPool&) = delete;
  SystemPool& operator=(const SystemPool&) = delete;

  // Other sessions may hold all threads, so a call that has not begun is taken back and answered here.
  ~SystemPool() override {
    for (Helper& helper : std::span(helpers_).first(size_)) {
      WaitForThreadpoolWorkCallbacks(helper.work, /*fCancelPendingCallbacks=*/TRUE);
      CloseThreadpoolWork(helper.work);
      if (helper.called) help_(helper.worker);
    }
  }

  int size() const override { return size_; }

  void Call(int worker) override {
    Helper& helper = helpers_[worker - 1];
    helper.called = true;
    SubmitThreadpoolWork(helper.work);
  }

 private:
  struct Helper {
    SystemPool* pool = nullptr;
    int worker = 0;
    PTP_WORK work = nullptr;
    std::atomic<bool> called = false;  // And not yet begun.
  };

  static void CALLBACK Serve(PTP_CALLBACK_INSTANCE /*instance*/, void* context, PTP_WORK /*work*/) {
    Helper& helper = *static_cast<Helper*>(context);
    helper.called = false;
    helper.pool->help_(helper.worker);
  }

  Help help_;
  std::vector<Helper> helpers_;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<HelperPool> MakeUsualPool(int helpers, HelperPool::Help help) {
  if (ForkDepth() > 0) return MakePlainPool(0, std::move(help));  // The process is ending, and starts no thread.
  static SharedThreads threads;
  return std::make_unique<SystemPool>(std::min(helpers, threads.count), std::move(help), threads);
}

}  // namespace ortlite
