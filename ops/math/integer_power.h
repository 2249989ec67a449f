// Whole powers of integers, which wrap.
#pragma once

#include <cstdint>

#include "core/error.h"

namespace ortlite {

inline int64_t IntegerPower(int64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (auto factor = static_cast<uint64_t>(base); exponent != 0; exponent >>= 1, factor *= factor) {
    if ((exponent & 1) != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

// A negative exponent truncates toward zero.
inline int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (base == 0 && exponent < 0) Invalid("integer division by zero: 0 to the power of {}", exponent);
  return exponent >= 0 || base == 1 || base == -1 ? IntegerPower(base, static_cast<uint64_t>(exponent)) : 0;
}

}  // namespace ortlite
