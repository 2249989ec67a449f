#include "core/system/listed_caches.h"

#include <gtest/gtest.h>

#include <map>

namespace ortlite {
namespace {

using Files = std::map<std::string, std::string>;

std::optional<int64_t> Bytes(const Files& files, int level) {
  const auto read = [&](const std::string& path) {
    const auto file = files.find(path.substr(std::string("/sys/devices/system/cpu/cpu0/cache/").size()));
    return file == files.end() ? "" : file->second + "\n";
  };
  return ListedCacheBytes(read, level);
}

TEST(ListedCaches, ACoreHasItsShareOfTheDataCaches) {
  const Files files = {{"index0/level", "1"},    {"index0/type", "Instruction"},
                       {"index0/size", "48K"},   {"index1/level", "1"},
                       {"index1/type", "Data"},  {"index1/size", "32K"},
                       {"index2/level", "2"},    {"index2/type", "Unified"},
                       {"index2/size", "2048K"}, {"index2/shared_cpu_map", "00000001,0000000b"}};
  EXPECT_EQ(Bytes(files, 1), 32 << 10);
  EXPECT_EQ(Bytes(files, 2), 512 << 10);
  EXPECT_EQ(Bytes(files, 3), std::nullopt);
}

TEST(ListedCaches, FirmwareMayNotTellTheSize) {
  EXPECT_EQ(Bytes({}, 1), std::nullopt);
  EXPECT_EQ(Bytes({{"index0/level", "1"}, {"index0/type", "Data"}}, 1), std::nullopt);
}

}  // namespace
}  // namespace ortlite
