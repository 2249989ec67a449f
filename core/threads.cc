#include "core/threads.h"

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "core/platform.h"
#include "core/shape.h"

namespace ortlite {
namespace {

// Handing work to another thread costs about this many cycles.
constexpr int64_t kCyclesWorthSharing = 3000;

class SerialThreads final : public Threads {
 public:
  int count() const override { return 1; }
  void Enter(FunctionRef<void()> work) override { work(); }

 private:
  void Share(int64_t items, int64_t /*grain*/, Body body) override { body(0, items, 0); }
};

// Waits a moment; now and then it lets others run, in case there are more threads than cores.
void Relax(int64_t spins) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
  if (spins % 256 == 255) std::this_thread::yield();
}

// A network's steps take tens of microseconds, too short to start tasks for each. So oneTBB lends helpers for the
// length of a run, and they pick up each loop as it opens. Every thread starts on its own part of the range, which
// keeps data in its cache from step to step, and then takes from the others: no loop waits for an absent helper.
class TbbThreads final : public Threads {
 public:
  explicit TbbThreads(int count) : arena_(count), parts_(count) {}

  int count() const override { return static_cast<int>(parts_.size()); }

  void Enter(FunctionRef<void()> work) override {
    // oneTBB's workers do not survive a fork.
    forked_ = IsForkedChild();
    if (forked_ || helpers_ != nullptr) return work();
    std::exception_ptr failure;
    arena_.execute([&] {
      tbb::task_group helpers;
      helpers_ = &helpers;
      running_ = true;
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      running_ = false;
      helpers_ = nullptr;
      helpers.wait();
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  struct alignas(64) Part {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    std::atomic<bool> has_helper = false;
    std::exception_ptr failure;
  };

  void Share(int64_t items, int64_t grain, Body body) override {
    constexpr int64_t kChunksPerPart = 8;
    if (forked_) return body(0, items, 0);
    if (helpers_ == nullptr) return Enter([&] { Share(items, grain, body); });
    body_ = &body;
    chunk_ = std::max(grain, items / count() / kChunksPerPart);
    for (int worker = 0; worker < count(); ++worker) {
      Part& part = parts_[worker];
      part.next.store(items * worker / count(), std::memory_order_relaxed);
      part.end = items * (worker + 1) / count();
      if (worker == 0 || part.has_helper) continue;
      part.has_helper = true;
      helpers_->run([this, worker] { Help(worker); });
    }
    ++loop_;
    Work(0);
    ++loop_;
    for (int64_t spins = 0; busy_helpers_ > 0; ++spins) Relax(spins);
    std::exception_ptr failure;
    for (Part& part : parts_) {
      if (part.failure) failure = std::exchange(part.failure, nullptr);
    }
    if (failure) std::rethrow_exception(failure);
  }

  void Work(int worker) {
    try {
      for (int step = 0; step < count(); ++step) {
        Part& part = parts_[(worker + step) % count()];
        while (part.next.load(std::memory_order_relaxed) < part.end) {
          const int64_t begin = part.next.fetch_add(chunk_, std::memory_order_relaxed);
          if (begin < part.end) (*body_)(begin, std::min(begin + chunk_, part.end), worker);
        }
      }
    } catch (...) {
      parts_[worker].failure = std::current_exception();
    }
  }

  // Returns when the run ends, or has had no loop for a while.
  void Help(int worker) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds kPatience(2);
    Clock::time_point idle_since;
    for (int64_t spins = 0, done = 0; running_; Relax(spins++)) {
      if (const int64_t loop = loop_; loop % 2 == 1 && loop != done) {
        ++busy_helpers_;
        if (loop_ == loop) Work(worker);
        --busy_helpers_;
        done = loop;
        spins = 0;
      }
      if (spins == 64) idle_since = Clock::now();
      if (spins > 64 && spins % 64 == 0 && Clock::now() - idle_since > kPatience) break;
    }
    parts_[worker].has_helper = false;
  }

  tbb::task_arena arena_;
  std::vector<Part> parts_;  // By worker.
  bool forked_ = false;
  tbb::task_group* helpers_ = nullptr;  // During a run.
  const Body* body_ = nullptr;
  int64_t chunk_ = 1;
  std::atomic<bool> running_ = false;
  std::atomic<int64_t> loop_ = 0;  // Odd while one is open.
  std::atomic<int> busy_helpers_ = 0;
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
