#include "core/system/topology.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace ortlite {

int CountUsefulCores(SystemFileReader read, std::span<const int> allowed) {
  std::vector<Core> cores;
  std::set<std::string> seen;
  for (const int processor : allowed) {
    const std::string folder = "/sys/devices/system/cpu/cpu" + std::to_string(processor) + "/";
    const std::string siblings = read(folder + "topology/thread_siblings_list");
    if (!siblings.empty() && !seen.insert(siblings).second) continue;
    cores.push_back({read(folder + "topology/physical_package_id"),
                     std::strtoll(read(folder + "cpu_capacity").c_str(), nullptr, 10)});
  }
  return CountUsefulCores(cores);
}

int CountUsefulCores(std::span<const Core> cores) {
  int64_t fastest = 0;
  for (const Core& core : cores) fastest = std::max(fastest, core.capacity);
  std::map<std::string, int> by_socket;
  int most = 1;
  int all = 0;
  for (const Core& core : cores) {
    if (core.capacity < fastest / 2) continue;
    most = std::max(most, ++by_socket[core.socket]);
    ++all;
  }
  // No machine has sockets so small. Hypervisors make them up, and older kernels take an Arm cluster for one.
  constexpr int kLeastCoresOfSocket = 8;
  return most < kLeastCoresOfSocket ? std::max(all, 1) : most;
}

}  // namespace ortlite
