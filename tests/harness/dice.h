// Seeded choices that are the same with every compiler and standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {

// Arguments of one call are evaluated in an order that varies between compilers, so roll once in each statement, or
// within braces.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(Next() % (high - low + 1)); }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  Ints Permutation(int64_t size) {
    Ints order(size);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t index = 1; index < size; ++index) std::swap(order[index], order[Between(0, index)]);
    return order;
  }

  // Uniform in [centre - spread, centre + spread).
  Tensor Floats(Shape shape, float spread = 1, float centre = 0) {
    Tensor tensor = Random(std::move(shape), static_cast<int>(Between(0, 1 << 30)));
    for (float& value : tensor.values<float>()) value = value * spread + centre;
    return tensor;
  }

 private:
  // SplitMix64.
  uint64_t Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

// The environment variable ORTLITE_TEST_ROUNDS rounded up, or 1.
int TestRounds();

// Calls `check` for `count` times that variable's seeds, until one fails.
void ForEachSeed(int count, FunctionRef<void(Dice&)> check);

}  // namespace ortlite::testing
