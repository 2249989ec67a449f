#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/error.h"
#include "core/system/threads.h"

namespace ortlite::testing {
namespace {

TEST(ThreadsTest, LoopsCoverEachItemOnceAndSurviveAnError) {
  constexpr int64_t kCostly = 1 << 20;
  const std::unique_ptr<Threads> threads = Threads::Create(3);
  EXPECT_THROW(threads->ParallelFor(9, kCostly, [](int64_t, int64_t, int) { Invalid("planted"); }), Error);
  threads->Enter([&] {
    for (int64_t items = 1; items < 300; ++items) {
      std::vector<std::atomic<int>> visits(items);
      threads->ParallelFor(items, kCostly, [&](int64_t begin, int64_t end, int) {
        for (int64_t item = begin; item < end; ++item) ++visits[item];
      });
      ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), items);
    }
  });
}

}  // namespace
}  // namespace ortlite::testing
