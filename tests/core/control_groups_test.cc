#include "core/system/control_groups.h"

#include <gtest/gtest.h>

#include <map>

namespace ortlite {
namespace {

class ControlGroups : public ::testing::Test {
 protected:
  std::string Read(const std::string& path) const { return files_.contains(path) ? files_.at(path) : ""; }
  std::optional<int64_t> Cores() const {
    return ControlGroupCores([&](const std::string& path) { return Read(path); });
  }
  std::optional<int64_t> Memory() const {
    return ControlGroupMemoryBytes([&](const std::string& path) { return Read(path); });
  }

  std::map<std::string, std::string> files_;
};

TEST_F(ControlGroups, NoneWithoutTheirFiles) {
  EXPECT_EQ(Cores(), std::nullopt);
  EXPECT_EQ(Memory(), std::nullopt);
}

TEST_F(ControlGroups, TheTightestAncestorCountsInVersion2) {
  files_ = {{"/proc/self/cgroup", "0::/pods/pod:1/app\n"},
            {"/proc/self/mountinfo",
             "20 1 8:1 / / rw - ext4 /dev/sda rw\n30 20 0:26 / /sys/fs/my\\040groups rw shared:4 - cgroup2 none rw\n"},
            {"/sys/fs/my groups/pods/cpu.max", "800000 100000\n"},
            {"/sys/fs/my groups/pods/pod:1/cpu.max", "250000 100000\n"},
            {"/sys/fs/my groups/pods/pod:1/app/cpu.max", "max 100000\n"},
            {"/sys/fs/my groups/pods/memory.max", "1000\n"},
            {"/sys/fs/my groups/pods/pod:1/memory.max", "max\n"},
            {"/sys/fs/my groups/pods/pod:1/app/memory.max", "2000\n"},
            {"/sys/fs/my groups/other/memory.max", "5\n"}};
  EXPECT_EQ(Cores(), 3);
  EXPECT_EQ(Memory(), 1000);
}

TEST_F(ControlGroups, AContainerSeesPartOfTheTreeInVersion1) {
  files_ = {{"/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/a/job\n3:memory:/docker/a\n0::/\n"},
            {"/proc/self/mountinfo",
             "1 0 0:1 /x /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
             "2 0 0:2 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
             "3 0 0:3 /docker/a /cg/memory ro - cgroup cgroup rw,memory\n"
             "4 0 0:4 / /cg/unified ro - cgroup2 cgroup2 rw\n"},
            {"/cg/cpu/cpu.cfs_quota_us", "-1\n"},
            {"/cg/cpu/cpu.cfs_period_us", "100000\n"},
            {"/cg/cpu/job/cpu.cfs_quota_us", "20000\n"},
            {"/cg/cpu/job/cpu.cfs_period_us", "100000\n"},
            {"/cg/memory/memory.limit_in_bytes", "4096\n"}};
  EXPECT_EQ(Cores(), 1);
  EXPECT_EQ(Memory(), 4096);
}

}  // namespace
}  // namespace ortlite
