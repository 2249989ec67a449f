#include "core/system/topology.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace ortlite {
namespace {

class Topology : public ::testing::Test {
 protected:
  void AddCores(int count, int threads, int socket, int capacity = 1024) {
    for (int core = 0; core < count; ++core) {
      const std::string siblings = std::to_string(processors_) + "-" + std::to_string(processors_ + threads - 1);
      for (int thread = 0; thread < threads; ++thread) {
        const std::string folder = "/sys/devices/system/cpu/cpu" + std::to_string(processors_++) + "/";
        files_[folder + "topology/thread_siblings_list"] = siblings + "\n";
        files_[folder + "topology/physical_package_id"] = std::to_string(socket) + "\n";
        files_[folder + "cpu_capacity"] = std::to_string(capacity) + "\n";
      }
    }
  }

  int Count(std::vector<int> allowed = {}) {
    if (allowed.empty()) {
      allowed.resize(processors_);
      std::iota(allowed.begin(), allowed.end(), 0);
    }
    return CountUsefulCores([&](const std::string& path) { return files_[path]; }, allowed);
  }

 private:
  std::map<std::string, std::string> files_;
  int processors_ = 0;
};

TEST_F(Topology, TheThreadsOfACoreCountOnce) {
  AddCores(8, 2, 0);
  EXPECT_EQ(Count(), 8);
  EXPECT_EQ(Count({0, 1, 3}), 2);
}

TEST_F(Topology, TheLargerShareOfASocketCounts) {
  AddCores(12, 1, 0);
  AddCores(12, 1, 1);
  EXPECT_EQ(Count(), 12);
  EXPECT_EQ(Count({0, 1, 12, 13, 14, 15, 16, 17, 18, 19, 20}), 9);
}

TEST_F(Topology, SmallSocketsAreMadeUp) {
  for (int socket = 0; socket < 4; ++socket) AddCores(1, 1, socket);
  EXPECT_EQ(Count(), 4);
}

TEST_F(Topology, SlowCoresCountOnlyAlone) {
  AddCores(2, 2, 0);
  AddCores(4, 1, 0, 620);
  AddCores(4, 1, 0, 380);
  EXPECT_EQ(Count(), 6);
  EXPECT_EQ(Count({8, 9, 10}), 3);
}

TEST_F(Topology, WithoutFilesEachProcessorIsACore) { EXPECT_EQ(Count({0, 1, 5}), 3); }

}  // namespace
}  // namespace ortlite
