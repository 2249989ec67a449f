// Loops on several threads, sessions side by side, forks, and the floating-point mode.
#include <gtest/gtest.h>
#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <optional>
#include <thread>

#include "core/error.h"
#include "core/system/float_mode.h"
#include "core/system/helper_pool.h"
#include "core/system/platform.h"
#include "core/system/sanitizers.h"
#include "core/tensor/elements.h"
#include "runtime/passes/planning_context.h"
#include "tests/harness/model_case.h"
#include "tests/harness/networks.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kWorthSharing = 1'000'000;  // Cycles for each item.

bool AllIdentical(const std::vector<Value>& a, const std::vector<Value>& b) {
  return std::ranges::equal(a, b, Identical, &Value::tensor, &Value::tensor);
}

// Returns once `body` has run on two workers at once.
void OnTwoWorkers(Threads& threads, const std::function<void(int worker)>& body) {
  std::atomic<int> arrived = 0;
  threads.ParallelFor(2, kWorthSharing, [&](int64_t, int64_t, int worker) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
    body(worker);
  });
}

TEST(Threads, EachItemIsHandledOnceAndNoWorkerTwiceAtATime) {
  for (const int count : {2, 3, 8}) {
    const std::unique_ptr<Threads> threads = CreateThreads(count, MakePlainPool);
    for (int64_t items = 0; items < 200; ++items) {
      std::vector<int> visits(items, 0);
      std::vector<std::atomic<bool>> busy(count);
      threads->ParallelFor(items, kWorthSharing, [&](int64_t begin, int64_t end, int worker) {
        EXPECT_FALSE(busy.at(worker).exchange(true));
        for (int64_t item = begin; item < end; ++item) ++visits[item];
        busy[worker] = false;
      });
      ASSERT_EQ(std::ranges::count(visits, 1), items);
    }
  }
}

TEST(Threads, AHelpersErrorReachesTheCaller) {
  const std::unique_ptr<Threads> threads = CreateThreads(2, MakePlainPool);
  const auto fail = [](int worker) {
    if (worker == 1) Invalid("from the helper");
  };
  EXPECT_THROW(OnTwoWorkers(*threads, fail), Error);
  EXPECT_NO_THROW(OnTwoWorkers(*threads, [](int) {}));
}

TEST(Threads, HelpersComeBackAfterAPause) {
  const std::unique_ptr<Threads> threads = CreateThreads(2, MakePlainPool);
  std::atomic<int> calls = 0;
  for (int pause = 0; pause < 40; ++pause) {
    std::this_thread::sleep_for(std::chrono::microseconds(5 * pause));
    OnTwoWorkers(*threads, [&](int) { ++calls; });
  }
  EXPECT_EQ(calls, 80);
}

// ThreadSanitizer cannot follow oneTBB, and allows no new thread in the child of a process that has several.
#if !defined(ORTLITE_THREAD_SANITIZER)
// A call that got lost would leave its session on one thread for good. The pauses sweep the moment of falling asleep.
TEST(UsualPool, EveryCallIsAnswered) {
  using Clock = std::chrono::steady_clock;
  std::atomic<int> answers = 0;
  const std::unique_ptr<HelperPool> pool = MakeUsualPool(1, [&](int) { ++answers; });
  if (pool->size() == 0) GTEST_SKIP() << "needs two cores";
  const Clock::time_point end = Clock::now() + std::chrono::seconds(2);
  for (int calls = 1; Clock::now() < end; ++calls) {
    pool->Call(1);
    while (answers < calls && Clock::now() < end + std::chrono::seconds(60)) std::this_thread::yield();
    ASSERT_EQ(answers, calls);
    const Clock::time_point next = Clock::now() + std::chrono::nanoseconds(calls % 2000 * 100);
    while (Clock::now() < next) {
    }
  }
}

TEST(UsualPool, EndsWhileAnotherHoldsEveryWorker) {
  std::atomic<int> held = 0;
  std::atomic<bool> released = false;
  const std::unique_ptr<HelperPool> holder = MakeUsualPool(1024, [&](int) {
    ++held;
    while (!released) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  if (holder->size() == 0) GTEST_SKIP() << "needs two cores";
  for (int worker = 1; worker <= holder->size(); ++worker) holder->Call(worker);
  while (held < holder->size()) std::this_thread::yield();
  std::atomic<int> answers = 0;
  MakeUsualPool(1, [&](int) { ++answers; })->Call(1);
  EXPECT_EQ(answers, 1);
  released = true;
}

// AddressSanitizer holds on to freed memory.
#if !defined(ORTLITE_ADDRESS_SANITIZER)
TEST(UsualPool, OneThatEndsBeforeItsHelperComesLeavesNothingBehind) {
  constexpr int kPools = 4000;
  if (MakeUsualPool(1, [](int) {})->size() == 0) GTEST_SKIP() << "needs two cores";
  const auto resident_after = [](int pools) {
    for (int pool = 0; pool < pools; ++pool) MakeUsualPool(1, [](int) {})->Call(1);
    return ResidentBytes();
  };
  const int64_t before = resident_after(100);
  EXPECT_LT(resident_after(kPools) - before, kPools * 500);
}
#endif

#if !defined(_WIN32)
// Whether `check` holds in a forked child. One that hangs is ended.
bool HoldsInChild(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, ChildrenAndTheirChildrenHaveHelpers) {
  if (AvailableCores() < 2) GTEST_SKIP() << "needs two cores";
  std::unique_ptr<Threads> inherited = Threads::Create(2);
  const auto has_helpers = [&] {
    std::atomic<int> workers = 0;
    const auto count = [&](int) { ++workers; };
    OnTwoWorkers(*Threads::Create(2), count);
    OnTwoWorkers(*inherited, count);
    return workers == 4;
  };
  ASSERT_TRUE(has_helpers());
  EXPECT_TRUE(HoldsInChild([&] {
    const bool right = has_helpers() && HoldsInChild(has_helpers);
    inherited = nullptr;
    return right;
  }));
  EXPECT_TRUE(has_helpers());
}

TEST(Fork, TheChildRunsOldAndNewSessionsWhileTheParentDoes) {
  const Network& network = Networks()[1];
  const Model model = network.load({});
  std::optional<Session> session(std::in_place, model, SessionOptions{.threads = 2});
  const std::vector<NamedValue> inputs = network.inputs(50);
  const std::vector<Value> want = session->Run(inputs);
  // The sanitizer's own allocator may be left locked by a fork.
#if !defined(ORTLITE_ADDRESS_SANITIZER)
  const std::jthread busy([&](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round)
      Session(model, {.threads = 2}).Run(network.inputs(4 + round % 30));
  });
#endif
  for (int round = 0; round < 5; ++round) {
    EXPECT_TRUE(AllIdentical(session->Run(inputs), want));
    ASSERT_TRUE(HoldsInChild([&] {
      const bool right =
          AllIdentical(session->Run(inputs), want) && AllIdentical(Session(model, {.threads = 2}).Run(inputs), want);
      session.reset();
      return right;
    }));
  }
}
#endif
#endif

TEST(Threads, HelpersTakeOverTheTreatmentOfDenormals) {
  const StandardFloatMode mode;
  const std::unique_ptr<Threads> threads = CreateThreads(2, MakePlainPool);
  for (const bool flush : {true, false, true}) {
    FlushDenormals(flush);
    const bool flushes = FlushesDenormals();
    OnTwoWorkers(*threads, [&](int) { EXPECT_EQ(FlushesDenormals(), flushes); });
  }
}

TEST(Threads, NetworksGiveTheSameBitsOnAnyNumber) {
  for (const Network& network : Networks()) {
    const Model model = network.load({});
    for (const int64_t size : {5, 61}) {
      const std::vector<Value> want = Session(model, {.threads = 1}).Run(network.inputs(size));
      for (const int threads : {2, 3, 8}) {
        EXPECT_TRUE(AllIdentical(Session(model, {.threads = threads}).Run(network.inputs(size)), want))
            << network.name << " of size " << size << " on " << threads;
      }
    }
  }
}

// The model is fresh, so that they plan and pack at once, and there are more sizes than plans are kept.
TEST(Threads, EightSessionsOfOneModelGiveTheSameBits) {
  constexpr int kSizes = 20;
  for (const Network& network : Networks()) {
    std::vector<std::vector<Value>> want;
    Session alone(network.load({}), {.threads = 1});
    for (int index = 0; index < kSizes; ++index) want.push_back(alone.Run(network.inputs(4 + index)));
    const Model model = network.load({});
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread) {
      threads.emplace_back([&, thread] {
        Session session(model, {.threads = 1 + thread % 3});
        for (int round = 0; round < 12; ++round) {
          const int index = (round * 7 + thread / 2 * 3) % kSizes;
          EXPECT_TRUE(AllIdentical(session.Run(network.inputs(4 + index)), want[index])) << network.name;
        }
      });
    }
  }
}

TEST(Threads, ResultsMayDieOnAnotherThreadWhileTheirSessionRuns) {
  ModelCase model;
  std::optional<Session> session(model.Output(model.Add("Neg", {model.Input("x")})).Load());
  std::vector<std::jthread> readers;
  for (int round = 1; round <= 20; ++round) {
    Tensor x(DType::kFloat32, {20'000 + 100 * round});
    std::ranges::fill(x.values<float>(), static_cast<float>(round));
    readers.emplace_back([round, results = session->Run({x})] {
      const Tensor& result = results[0].tensor();
      EXPECT_EQ(std::ranges::count(result.values<float>(), static_cast<float>(-round)), result.size());
    });
  }
  session.reset();
}

TEST(Threads, AWarningsCallbackMayWaitForAnotherWarning) {
  PlanningContext context;
  std::vector<std::string> heard;
  context.on_warning = [&](std::string_view text) {
    heard.emplace_back(text);
    std::thread([&] { context.Warn("second"); }).join();
  };
  context.Warn("first");
  EXPECT_EQ(heard, (std::vector<std::string>{"first", "second"}));
}

TEST(FloatMode, TheCallersIsKeptAndChangesNoResult) {
  for (const Network& network : Networks()) {
    const std::vector<NamedValue> inputs = network.inputs(30);
    const std::vector<Value> want = Session(network.load({}), {.threads = 1}).Run(inputs);
    Session session(network.load({}), {.threads = 2});
    const StandardFloatMode restore;
    std::fesetround(FE_UPWARD);
    std::feraiseexcept(FE_DIVBYZERO);
    FlushDenormals(true);
    const bool flushed = FlushesDenormals();
    const std::vector<Value> got = session.Run(inputs);
    EXPECT_THROW(session.Run(inputs, {.cancelled = [] { return true; }}), Error);
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(FlushesDenormals(), flushed);
    EXPECT_TRUE(AllIdentical(got, want)) << network.name;
  }
}

TEST(FloatMode, OnlyProductsFlushDenormals) {
  constexpr float kTiny = 1e-40F;
  ModelCase model;
  const std::string x = model.Input("x");
  model.Output(model.Add("MatMul", {x, model.Constant(Counting({256, 256}))}));
  model.Output(model.Add("Add", {x, x})).Output(model.Add("Cast", {x}, {{"to", DType::kFloat64}}));
  model.Output(model.Add("Greater", {x, model.Constant(Tensor(DType::kFloat32, {}))}));
  Tensor input(DType::kFloat32, {256, 256});
  std::ranges::fill(input.values<float>(), kTiny);
  Session session(model.Load(), {.threads = 2});
  std::vector<Value> results;
  bool can_flush = false;
  {
    const StandardFloatMode restore;
    FlushDenormals(true);
    can_flush = FlushesDenormals() && !AvailableIsas().empty();
    results = session.Run({input}, {.cancelled = FlushesDenormals});
  }
  EXPECT_EQ(std::ranges::count(results[0].tensor().values<float>(), 0.0F), can_flush ? input.size() : 0);
  EXPECT_EQ(std::ranges::count(results[1].tensor().values<float>(), 2 * kTiny), input.size());
  EXPECT_EQ(std::ranges::count(results[2].tensor().values<double>(), double{kTiny}), input.size());
  EXPECT_EQ(std::ranges::count(results[3].tensor().values<bool>(), true), input.size());
}

}  // namespace
}  // namespace ortlite::testing
