#include "core/system/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/system/float_mode.h"
#include "core/system/helper_pool.h"
#include "core/system/interruption.h"
#include "core/system/platform.h"
#include "core/system/sanitizers.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

using std::chrono_literals::operator""us;

// Handing work to another thread costs about this many cycles.
constexpr int64_t kCyclesWorthSharing = 3000;

class SerialThreads final : public Threads {
 public:
  int count() const override { return 1; }
  void Enter(FunctionRef<void()> work) override { work(); }

 private:
  void Share(int64_t items, int64_t /*grain*/, Body body) override { body(0, items, 0); }
};

// Busy waiting. Now and then it lets others run, in case there are more threads than cores.
class Spinner {
 public:
  // Waits a moment. Returns about how long it has waited in all.
  std::chrono::nanoseconds Spin() {
    constexpr int64_t kSpinsPerYield = 256;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    if (++spins_ % kSpinsPerYield == 0) {
      if (spins_ == kSpinsPerYield) start_ = std::chrono::steady_clock::now();
      std::this_thread::yield();
      waited_ = std::chrono::steady_clock::now() - start_;
    }
    return waited_;
  }

 private:
  int64_t spins_ = 0;
  std::chrono::steady_clock::time_point start_;
  std::chrono::nanoseconds waited_{0};
};

// A network's steps take tens of microseconds, too short to start tasks for each. So a pool lends helpers for as long
// as loops keep coming, and they pick up each as it opens. Every thread starts on its own part of the range, which
// keeps data in its cache from step to step, and then takes from the others: no loop waits for an absent helper.
class HelpedThreads final : public Threads {
 public:
  HelpedThreads(int count, MakePool* make_pool) : make_pool_(make_pool), parts_(count), called_(count) {}
  HelpedThreads(const HelpedThreads&) = delete;
  HelpedThreads& operator=(const HelpedThreads&) = delete;
  ~HelpedThreads() override {
    state_ = State::kClosing;
    ForgetInheritedPool();
    pool_ = nullptr;
  }

  int count() const override { return static_cast<int>(parts_.size()); }

  void Enter(FunctionRef<void()> work) override {
    const auto leave = [](HelpedThreads* threads) {
      threads->entered_ = false;
      threads->state_.store(State::kBetweenRuns, std::memory_order_relaxed);
    };
    const std::unique_ptr<HelpedThreads, decltype(leave)> run(entered_ ? nullptr : this);
    entered_ = true;
    work();
  }

 private:
  enum class State : uint8_t { kBetweenRuns, kRunning, kClosing };

  struct alignas(64) Part {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void Share(int64_t items, int64_t grain, Body body) override {
    constexpr int64_t kChunksPerPart = 8;
    if (!entered_) return Enter([&] { Share(items, grain, body); });
    ForgetInheritedPool();
    if (pool_ == nullptr) pool_ = make_pool_(count() - 1, [this](int worker) { Help(worker); });
    if (state_.load(std::memory_order_relaxed) != State::kRunning) {
      state_.store(State::kRunning, std::memory_order_relaxed);
    }
    workers_ = pool_->size() + 1;
    for (int worker = 0; worker < workers_; ++worker) {
      parts_[worker].next.store(items * worker / workers_, std::memory_order_relaxed);
      parts_[worker].end = items * (worker + 1) / workers_;
    }
    body_ = &body;
    chunk_ = std::max(grain, items / workers_ / kChunksPerPart);
    flush_denormals_ = FlushesDenormals();
    ++loop_;
    CallHelpers();
    Work(0);
    ++loop_;
    for (Spinner spinner; busy_helpers_ > 0;) {
      // A helper that takes so long may be waiting for this core.
      if (spinner.Spin() > 500us) std::this_thread::sleep_for(50us);
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

  // A forked child has none of the pool's threads, and the pool's destructor would wait for them for ever.
  void ForgetInheritedPool() {
    if (fork_depth_ == ForkDepth()) return;
    fork_depth_ = ForkDepth();
    std::ignore = pool_.release();
    for (std::atomic<bool>& called : called_) called = false;
    busy_helpers_ = 0;
  }

  void CallHelpers() {
    for (int worker = 1; worker < workers_; ++worker) {
      if (called_[worker] || called_[worker].exchange(true)) continue;
      try {
        pool_->Call(worker);
      } catch (const std::exception&) {
        called_[worker] = false;  // The loop is open, and gets done without it.
      }
    }
  }

  void Work(int worker) {
    try {
      for (int step = 0; step < workers_; ++step) {
        Part& part = parts_[(worker + step) % workers_];
        while (part.next.load(std::memory_order_relaxed) < part.end) {
          const int64_t begin = part.next.fetch_add(chunk_, std::memory_order_relaxed);
          if (begin < part.end) (*body_)(begin, std::min(begin + chunk_, part.end), worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void Help(int worker) {
    const StandardFloatMode float_mode;
    int64_t done = 0;
    const auto is_new = [&](int64_t loop) { return loop % 2 == 1 && loop != done; };
    do {
      for (Spinner spinner;;) {
        if (const int64_t loop = loop_; is_new(loop)) {
          Join(loop, worker);
          done = loop;
          spinner = {};
        } else if (spinner.Spin() >= Patience()) {
          break;
        }
      }
      called_[worker] = false;
      // A loop that opened just now still counts on this helper.
    } while (is_new(loop_) && !called_[worker].exchange(true));
  }

  void Join(int64_t loop, int worker) {
    ++busy_helpers_;
    if (loop_ == loop) {
      FlushDenormals(flush_denormals_);
      Work(worker);
    }
    --busy_helpers_;
  }

  // How long a helper waits for another loop. After a run, just long enough for one that follows at once.
  std::chrono::microseconds Patience() const {
    const State state = state_.load(std::memory_order_relaxed);
    if (state == State::kClosing) return 0us;
    return state == State::kRunning ? 2000us : 100us;
  }

  MakePool* make_pool_;
  std::unique_ptr<HelperPool> pool_;
  int64_t fork_depth_ = ForkDepth();       // Of the process that `pool_` belongs to.
  std::vector<Part> parts_;                // By worker.
  std::vector<std::atomic<bool>> called_;  // By worker: whether its helper is on the way, or there.
  bool entered_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;

  // Helpers spin on this cache line.
  alignas(64) std::atomic<int64_t> loop_ = 0;  // Odd while one is open.
  std::atomic<State> state_ = State::kBetweenRuns;
  const Body* body_ = nullptr;
  int64_t chunk_ = 1;
  int workers_ = 1;  // Fewer than count() if the pool has no more.
  bool flush_denormals_ = false;

  alignas(64) std::atomic<int> busy_helpers_ = 0;
};

}  // namespace

std::unique_ptr<Threads> CreateThreads(int count, MakePool* make_pool) {
  if (count <= 1) return std::make_unique<SerialThreads>();
  return std::make_unique<HelpedThreads>(count, make_pool);
}

std::unique_ptr<Threads> Threads::Create(int count) {
#if defined(ORTLITE_THREAD_SANITIZER)
  return CreateThreads(count, MakePlainPool);
#else
  return CreateThreads(count, MakeUsualPool);
#endif
}

void Threads::ParallelFor(int64_t items, int64_t item_cost, Body body) {
  if (items <= 0) return;
  const int64_t grain = CeilDiv(kCyclesWorthSharing, std::max<int64_t>(item_cost, 1));
  if (items < 2 * grain) return body(0, items, 0);
  const FunctionRef<void()>* check = InterruptionScope::Current();
  if (check == nullptr) return Share(items, grain, body);
  const int64_t piece = CeilDiv(kCyclesBetweenChecks, std::max<int64_t>(item_cost, 1));

  // Only the calling thread may check. The others follow it.
  std::exception_ptr reason;
  std::atomic<bool> stopped = false;
  const auto lead = [&] {
    try {
      (*check)();
    } catch (...) {
      reason = std::current_exception();
      stopped = true;
      throw;
    }
  };
  const auto follow = [&] {
    if (stopped) std::rethrow_exception(reason);
  };
  Share(items, grain, [&](int64_t begin, int64_t end, int worker) {
    const FunctionRef<void()> own = worker == 0 ? FunctionRef<void()>(lead) : FunctionRef<void()>(follow);
    const InterruptionScope scope(&own);
    for (; end - begin > piece; begin += piece) {
      body(begin, begin + piece, worker);
      own();
    }
    follow();
    body(begin, end, worker);
    CountWork(std::min(item_cost, kCyclesBetweenChecks) * (end - begin));
  });
}

}  // namespace ortlite
