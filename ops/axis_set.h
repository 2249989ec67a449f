#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor/shape.h"

namespace ortlite {

// For operators that only ask which axes are named: those, ascending and each once, however often it is named.
inline std::vector<int> AxisSet(std::span<const int64_t> axes, int rank) {
  std::vector<int> set;
  set.reserve(axes.size());
  for (const int64_t axis : axes) set.push_back(NormalizeAxis(axis, rank));
  std::sort(set.begin(), set.end());
  set.erase(std::unique(set.begin(), set.end()), set.end());
  return set;
}

}  // namespace ortlite
