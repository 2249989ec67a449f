#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "core/system/interruption.h"

namespace ortlite {

// A comparison that reports its work, so that a long sort can be interrupted. Give it to the sort through std::ref.
template <typename Less = std::less<>>
class CountedOrder {
 public:
  // `cycles` is about the most that one comparison takes.
  explicit CountedOrder(Less less = {}, int64_t cycles = 10) : less_(std::move(less)), cycles_(cycles) {}

  template <typename T>
  bool operator()(const T& a, const T& b) {
    constexpr int64_t kCyclesPerReport = 1 << 16;
    uncounted_ += cycles_;
    if (uncounted_ >= kCyclesPerReport) [[unlikely]] {
      CountWork(std::exchange(uncounted_, 0));
    }
    return less_(a, b);
  }

 private:
  Less less_;
  int64_t cycles_;
  int64_t uncounted_ = 0;
};

}  // namespace ortlite
