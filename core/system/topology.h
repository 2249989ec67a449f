// Which processors are worth a thread of their own.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/system/control_groups.h"

namespace ortlite {

struct Core {
  std::string socket;
  int64_t capacity = 0;  // Its speed in any unit, or 0 if that is not told.
};

// Counts the physical cores in the socket that has the most. Two threads of one core share its multipliers, and a step
// that spans sockets waits for their link. Cores of under half the fastest one's capacity are left out, since each step
// would wait for them.
int CountUsefulCores(std::span<const Core> cores);

// The same for the `allowed` processors, as Linux lists them in /sys. One that it does not describe is a core.
int CountUsefulCores(SystemFileReader read, std::span<const int> allowed);

}  // namespace ortlite
