// The filters of interpolation. Device code includes this too.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/backend/host_device.h"

namespace ortlite {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

ORTLITE_HOST_DEVICE inline double LinearWeight(double distance) {
  const double x = std::fabs(distance);
  return x < 1 ? 1 - x : 0;
}

// Keys' cubic convolution kernel. Factored, it is exactly 0 at the distances 1 and 2.
ORTLITE_HOST_DEVICE inline double CubicWeight(double distance, double a) {
  const double x = std::fabs(distance);
  if (x < 1) return (x - 1) * (((a + 2) * x - 1) * x - 1);
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

}  // namespace ortlite
