#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace ortlite::cpu {

// The two elements of an axis around a position, for linear interpolation. Beyond the ends there are zeros; NaN gives
// no weight.
struct Neighbours {
  Neighbours(double position, int64_t size, int64_t pitch) {
    const double x = std::min(std::max(-2.0, position), static_cast<double>(size));
    auto first = static_cast<int64_t>(x);
    first -= static_cast<int64_t>(x < static_cast<double>(first));
    const double fraction = x - static_cast<double>(first);
    const auto place = [&](int side, double weight) {
      const int64_t inside = std::min(std::max<int64_t>(first + side, 0), size - 1);
      offsets[side] = inside * pitch;
      weights[side] = inside == first + side ? static_cast<float>(weight) : 0;
    };
    place(0, 1 - fraction);
    place(1, fraction);
  }

  std::array<int64_t, 2> offsets;
  std::array<float, 2> weights;
};

// The four corners between the neighbours along two axes.
inline void ListCorners(const Neighbours& y, const Neighbours& x, int64_t* offsets, float* weights) {
#pragma GCC unroll 4
  for (int corner = 0; corner < 4; ++corner) {
    offsets[corner] = y.offsets[corner / 2] + x.offsets[corner % 2];
    weights[corner] = y.weights[corner / 2] * x.weights[corner % 2];
  }
}

}  // namespace ortlite::cpu
