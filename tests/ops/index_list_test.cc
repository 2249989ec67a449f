#include "ops/fused/index_list.h"

#include <gtest/gtest.h>

#include "tests/harness/dice.h"

namespace ortlite::testing {
namespace {

// Runs of fill and of evenly spaced indices below `limit`.
Ints RandomIndices(Dice& dice, int64_t limit) {
  Ints indices;
  for (int64_t runs = dice.Between(0, 4); runs > 0; --runs) {
    const int64_t step = dice.Pick({-1, 0, 1, 1, 1, 2});
    int64_t index = dice.Between(-2, limit - 1);
    for (int64_t count = dice.Between(1, 9); count > 0; --count, index += step) {
      indices.push_back(index >= 0 && index < limit ? index : kFillIndex);
    }
  }
  return indices;
}

void ExpectHolds(const IndexList& list, const Ints& indices) {
  EXPECT_EQ(list.ToVector(), indices);
  EXPECT_EQ(list.HasFill(), std::ranges::count(indices, kFillIndex) > 0);
  EXPECT_EQ(list.IsIdentity(), list == IndexList::Identity(list.size()));
  EXPECT_EQ(list[list.size()], kFillIndex);
}

TEST(IndexList, BehavesLikeTheWholeList) {
  ForEachSeed(500, [](Dice& dice) {
    const Ints inner = RandomIndices(dice, 12);
    const Ints outer = RandomIndices(dice, std::ssize(inner));
    ExpectHolds(IndexList(inner), inner);

    Ints composed;
    for (const int64_t index : outer) composed.push_back(index == kFillIndex ? index : inner[index]);
    ExpectHolds(IndexList(outer).Through(IndexList(inner)), composed);

    const int64_t start = dice.Between(-4, 9);
    Ints window(dice.Between(0, 30), kFillIndex);
    for (int64_t at = 0; at < std::ssize(window); ++at) {
      if (start + at >= 0 && start + at < std::ssize(inner)) window[at] = inner[start + at];
    }
    ExpectHolds(IndexList(inner).Window(start, std::ssize(window)), window);
  });
}

TEST(IndexList, StoresOnlyItsEnds) {
  constexpr int64_t kHuge = int64_t{1} << 50;
  const IndexList padded = IndexList::Identity(kHuge).Window(-3, kHuge + 5).Through(IndexList::Identity(kHuge));
  EXPECT_EQ(padded.even_begin(), 3);
  EXPECT_EQ(padded.even_end(), kHuge + 3);
  EXPECT_EQ(padded[kHuge], kHuge - 3);
}

}  // namespace
}  // namespace ortlite::testing
