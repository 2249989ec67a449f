#include "tests/harness/dice.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "core/error.h"

namespace ortlite::testing {

int TestRounds() {
  const char* rounds = std::getenv("ORTLITE_TEST_ROUNDS");
  return rounds == nullptr ? 1 : static_cast<int>(std::strtol(rounds, nullptr, 10));
}

void ForEachSeed(int count, FunctionRef<void(Dice&)> check) {
  const int64_t seeds = int64_t{count} * TestRounds();
  for (int64_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    EXPECT_NO_THROW(check(dice));
  }
}

}  // namespace ortlite::testing
