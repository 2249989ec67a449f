// The choices of the mutators, biased towards the values at which code breaks.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>

namespace ortlite::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int Below(int64_t count) { return count > 0 ? static_cast<int>(engine_() % static_cast<uint64_t>(count)) : 0; }
  bool OneIn(int count) { return Below(count) == 0; }

  // The list must not be empty.
  template <typename List>
  auto& Among(List& list) {
    return list[Below(static_cast<int64_t>(list.size()))];
  }

  // Around the widths of vectors, tiles and blocks.
  int64_t Size() {
    static constexpr std::array kSizes = {0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 32, 33, 49, 64, 65, 257};
    return Among(kSizes);
  }

  int64_t Huge() {
    if (OneIn(4)) return std::numeric_limits<int64_t>::max() - Below(2);
    static constexpr std::array kPowers = {10, 14, 16, 20, 24, 28, 30, 31, 32, 33, 40, 53, 58, 59, 60, 61, 62};
    return (int64_t{1} << Among(kPowers)) + (OneIn(2) ? 0 : Below(3) - 1);
  }

  int64_t Integer(int64_t old) {
    const int kind = Below(10);
    if (kind < 3) return Below(9) - 3;
    if (kind < 5) return static_cast<int64_t>(static_cast<uint64_t>(old) + (OneIn(2) ? 1 : ~uint64_t{0}));
    if (kind < 7) return Size();
    return kind < 9 ? Huge() : -Huge() - Below(2);
  }

  float Real() {
    using Float = std::numeric_limits<float>;
    static constexpr std::array kReals = {0.0F,
                                          1.0F,
                                          0.5F,
                                          2.0F,
                                          1e-3F,
                                          1e-9F,
                                          3.7F,
                                          1e4F,
                                          0x1p31F,
                                          0x1p63F,
                                          Float::denorm_min(),
                                          Float::max(),
                                          0.9F,
                                          1e12F,
                                          Float::infinity(),
                                          Float::quiet_NaN()};
    return OneIn(4) ? -Among(kReals) : Among(kReals);
  }

 private:
  std::minstd_rand engine_;
};

}  // namespace ortlite::fuzz
