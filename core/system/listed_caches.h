// The caches that Linux lists in /sys. On Arm, that is the only place that tells their sizes.
#pragma once

#include <cstdint>
#include <optional>

#include "core/system/control_groups.h"

namespace ortlite {

// The first processor's share of its data cache of that level.
std::optional<int64_t> ListedCacheBytes(SystemFileReader read, int level);

}  // namespace ortlite
