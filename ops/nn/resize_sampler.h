// What a Resize reads along one axis, as a formula: a table would grow with the axis. Device code includes this too.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/backend/host_device.h"
#include "ops/nn/interpolation_weights.h"

namespace ortlite {

enum class NearestRounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };

// Resizing is separable: along one axis, each output is a weighted sum of `taps` inputs.
struct ResizeSampler {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t taps = 1;    // With one tap, every weight is 1.
  bool copies = true;  // Whether each output is the input at its own position. Nothing below matters then.

  // Output p lies at origin + (p + shift) * factor * stretch / divisor in the input. In float64, and but for a crop,
  // only the division rounds, so whole and half positions are found just as integer arithmetic finds them.
  double origin = 0;
  double shift = 0;
  double factor = 1;
  double stretch = 1;
  double divisor = 1;
  bool in_float32 = false;
  bool cropped = false;  // Whether an output that lies outside the input holds the extrapolation value.

  Interpolation mode = Interpolation::kNearest;
  NearestRounding rounding = NearestRounding::kFloor;
  double squeeze = 1;  // Distances are multiplied by it, which widens the filter.
  double cubic_a = 0;
  bool excludes_outside = false;
  bool normalizes = false;

  ORTLITE_HOST_DEVICE double Coordinate(int64_t output) const {
    return in_float32 ? CoordinateIn<float>(output) : CoordinateIn<double>(output);
  }

  ORTLITE_HOST_DEVICE bool IsOutside(double x) const {
    return cropped && !(x >= 0 && x <= static_cast<double>(inputs - 1));
  }

  // Calls visit(source, weight) for each tap of `output`. Every source lies inside the input. A tap of weight 0 must be
  // skipped, lest an infinity become NaN.
  template <typename Visit>
  ORTLITE_HOST_DEVICE void ForEachTap(int64_t output, Visit visit) const {
    if (copies) return visit(output, 1.0);
    double x = Coordinate(output);
    if (IsOutside(x)) x = 0;
    if (mode == Interpolation::kNearest) return visit(Clamped(static_cast<int64_t>(Rounded(x))), 1.0);
    const int64_t first = static_cast<int64_t>(std::floor(x)) - taps / 2 + 1;
    double total = 0;
    for (int64_t at = first; normalizes && at < first + taps; ++at) total += Weight(at, x);
    for (int64_t at = first; at < first + taps; ++at) {
      visit(Clamped(at), total != 0 ? Weight(at, x) / total : Weight(at, x));
    }
  }

  // Coordinates rise or fall with the output, so the ends decide.
  bool Extrapolates() const { return outputs > 0 && (IsOutside(Coordinate(0)) || IsOutside(Coordinate(outputs - 1))); }

  // Whether the outputs are anything but the inputs.
  ORTLITE_HOST_DEVICE bool Changes() const {
    bool same = taps == 1 && outputs == inputs;
    for (int64_t output = 0; same && !copies && output < outputs; ++output) {
      ForEachTap(output, [&](int64_t source, double /*weight*/) { same = source == output; });
    }
    return !same;
  }

 private:
  template <typename Real>
  ORTLITE_HOST_DEVICE Real CoordinateIn(int64_t output) const {
    const Real position = static_cast<Real>(output) + static_cast<Real>(shift);
    return static_cast<Real>(origin) +
           position * static_cast<Real>(factor) * static_cast<Real>(stretch) / static_cast<Real>(divisor);
  }

  ORTLITE_HOST_DEVICE double Rounded(double x) const {
    if (rounding == NearestRounding::kPreferFloor) return std::ceil(x - 0.5);
    if (rounding == NearestRounding::kPreferCeil) return std::floor(x + 0.5);
    return rounding == NearestRounding::kFloor ? std::floor(x) : std::ceil(x);
  }

  ORTLITE_HOST_DEVICE int64_t Clamped(int64_t at) const {
    if (at < 0) return 0;
    return at < inputs ? at : inputs - 1;
  }

  ORTLITE_HOST_DEVICE double Weight(int64_t at, double x) const {
    if (excludes_outside && at != Clamped(at)) return 0;
    const double distance = (static_cast<double>(at) - x) * squeeze;
    return mode == Interpolation::kCubic ? CubicWeight(distance, cubic_a) : LinearWeight(distance);
  }
};

}  // namespace ortlite
