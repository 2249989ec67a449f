#include "tests/harness/dice.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "core/error.h"

namespace ortlite::testing {

void ForEachSeed(int count, FunctionRef<void(Dice&)> check) {
  const char* rounds = std::getenv("ORTLITE_TEST_ROUNDS");
  const int64_t seeds = count * (rounds == nullptr ? 1 : std::strtoll(rounds, nullptr, 10));
  for (int64_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    EXPECT_NO_THROW(check(dice));
  }
}

}  // namespace ortlite::testing
