#include "core/threads.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

#include "core/platform.h"
#include "core/shape.h"

namespace ortlite {
namespace {

// Handing work to another thread costs about this many cycles.
constexpr int64_t kCyclesWorthSharing = 10'000;

class SerialThreads final : public Threads {
 public:
  int count() const override { return 1; }
  void Enter(FunctionRef<void()> work) override { work(); }

 private:
  void Share(int64_t items, int64_t /*grain*/, Body body) override { body(0, items, 0); }
};

// oneTBB's workers do not survive a fork, so a child runs serially.
class TbbThreads final : public Threads {
 public:
  explicit TbbThreads(int count) : count_(count), arena_(count) {}

  int count() const override { return count_; }

  void Enter(FunctionRef<void()> work) override {
    forked_ = IsForkedChild();
    if (forked_) return work();
    arena_.execute(work);
  }

 private:
  void Share(int64_t items, int64_t grain, Body body) override {
    if (forked_) return body(0, items, 0);
    arena_.execute([&] {
      tbb::parallel_for(tbb::blocked_range<int64_t>(0, items, grain), [&](const tbb::blocked_range<int64_t>& range) {
        body(range.begin(), range.end(), tbb::this_task_arena::current_thread_index());
      });
    });
  }

  int count_;
  bool forked_ = false;
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<Threads> Threads::Create(int count) {
  if (count <= 1 || IsForkedChild()) return std::make_unique<SerialThreads>();
  return std::make_unique<TbbThreads>(count);
}

void Threads::ParallelFor(int64_t items, int64_t item_cost, Body body) {
  if (items <= 0) return;
  const int64_t grain = CeilDiv(kCyclesWorthSharing, std::max<int64_t>(item_cost, 1));
  if (items < 2 * grain) return body(0, items, 0);
  Share(items, grain, body);
}

}  // namespace ortlite
