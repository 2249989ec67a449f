// All host memory for tensors, arenas and packed weights comes from here.
#pragma once

#include <cstdint>
#include <memory>

namespace ortlite {

inline constexpr int64_t kAlignment = 64;

// Uninitialized and aligned. Throws if the total would pass what the machine or container has.
std::shared_ptr<void> AllocateHost(int64_t bytes);

int64_t HostBytesInUse();

}  // namespace ortlite
