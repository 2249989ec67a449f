#include "tests/harness/dice.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "core/error.h"

namespace ortlite::testing {
namespace {

// A fraction shortens the tests under an emulator.
int TimesRounds(int count) {
  const char* rounds = std::getenv("ORTLITE_TEST_ROUNDS");
  return rounds == nullptr ? count : static_cast<int>(std::ceil(count * std::strtod(rounds, nullptr)));
}

}  // namespace

int TestRounds() { return TimesRounds(1); }

void ForEachSeed(int count, FunctionRef<void(Dice&)> check) {
  const int64_t seeds = TimesRounds(count);
  for (int64_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    EXPECT_NO_THROW(check(dice));
  }
}

}  // namespace ortlite::testing
