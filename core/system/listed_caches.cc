#include "core/system/listed_caches.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <string>

namespace ortlite {
namespace {

// Of a hexadecimal mask such as "00000000,0000000f".
int CountProcessors(const std::string& mask) {
  int count = 0;
  for (const char& letter : mask) {
    unsigned digit = 0;
    std::from_chars(&letter, &letter + 1, digit, 16);
    count += std::popcount(digit);
  }
  return std::max(count, 1);
}

}  // namespace

std::optional<int64_t> ListedCacheBytes(SystemFileReader read, int level) {
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/";
    const std::string listed_level = read(folder + "level");
    if (listed_level.empty()) return std::nullopt;
    if (listed_level != std::to_string(level) + "\n" || read(folder + "type") == "Instruction\n") continue;
    const std::string size = read(folder + "size");
    int kibibytes = 0;
    std::from_chars(size.data(), size.data() + size.size(), kibibytes);
    if (kibibytes <= 0 || !size.ends_with("K\n")) return std::nullopt;
    return int64_t{kibibytes} * 1024 / CountProcessors(read(folder + "shared_cpu_map"));
  }
}

}  // namespace ortlite
