#pragma once

#include <cstdint>

namespace ortlite {

// The most entries along one axis that a plan keeps as a table, which covers the side of a 4K picture. Plans are many
// and outside the memory limit, so nothing in them may grow with a longer axis, such as that of a sound.
inline constexpr int64_t kMostKeptEntries = 1 << 14;

}  // namespace ortlite
