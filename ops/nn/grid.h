// What backends may know about GridSample.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "core/graph/op.h"
#include "ops/nn/interpolation.h"

namespace ortlite {

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

// The elements along one axis that a coordinate blends. None has a weight of 0, lest an infinity become NaN.
struct AxisTaps {
  int count = 0;
  std::array<Tap, 4> taps;
};

struct GridRule {
  Interpolation mode = Interpolation::kLinear;
  GridPadding padding = GridPadding::kZeros;
  bool align_corners = false;

  // `Real` is the grid's own precision, since that decides the ties of the mode "nearest".
  template <typename Real>
  Real ToPixels(Real coordinate, int64_t size) const {
    const auto length = static_cast<Real>(size);
    return align_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  }

  template <typename Real>
  AxisTaps TapsAt(Real coordinate, int64_t size) const {
    const double pixels = ToPixels(coordinate, size);
    AxisTaps result;
    if (std::isnan(pixels)) return result;
    const double x = std::clamp(pixels, -0x1p50, 0x1p50);
    const auto add = [&](double at, double weight) {
      const int64_t source = Source(at, size);
      if (source >= 0 && weight != 0) result.taps[result.count++] = {source, weight};
    };
    const double below = std::floor(x);
    if (mode == Interpolation::kNearest) {
      add(std::nearbyint(x), 1);
    } else if (mode == Interpolation::kLinear) {
      add(below, 1 - (x - below));
      add(below + 1, x - below);
    } else {
      for (const double at : {below - 1, below, below + 1, below + 2}) add(at, CubicWeight(at - x, -0.75));
    }
    return result;
  }

  // The element that the whole number `at` shows, or -1 for a zero.
  int64_t Source(double at, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    if (at >= 0 && at <= last) return static_cast<int64_t>(at);
    if (padding == GridPadding::kZeros) return -1;
    if (padding == GridPadding::kBorder || size == 1) return at < 0 ? 0 : size - 1;
    // The mirrors stand on the outer elements, or else half an element beyond them.
    const double margin = align_corners ? 0 : 0.5;
    return static_cast<int64_t>(std::abs(std::remainder(at + margin, 2 * (last + 2 * margin))) - margin);
  }
};

// The base of GridSample. Inputs: data [N, C, ...], grid [N, ..., spatial rank].
class GridSamplingOp : public TensorOp {
 public:
  explicit GridSamplingOp(GridRule rule) : rule_(rule) {}

  const GridRule& rule() const { return rule_; }

 private:
  GridRule rule_;
};

}  // namespace ortlite
