// Which of the processors that Linux lists in /sys are worth a thread of their own.
#pragma once

#include <span>

#include "core/system/control_groups.h"

namespace ortlite {

// Counts the physical cores among the `allowed` processors, in the socket that has the most. Two threads of one core
// share its multipliers, and a step that spans sockets waits for their link. Cores of under half the fastest one's
// capacity are left out, since each step would wait for them. A processor that /sys does not describe is a core.
int CountUsefulCores(SystemFileReader read, std::span<const int> allowed);

}  // namespace ortlite
