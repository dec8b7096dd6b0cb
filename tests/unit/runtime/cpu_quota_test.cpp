#include "runtime/thread_pool.h"

#include <gtest/gtest.h>

#include "support/temporary_folder.h"

namespace stfs {
namespace {

TEST(CpuQuota, TheTightestGroupOfVersion2Counts) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/a:b/c\n");
  root.write("sys/fs/cgroup/a:b/c/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 8);
  root.write("sys/fs/cgroup/a:b/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

TEST(CpuQuota, Version1HasTwoFiles) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1);
}

}  // namespace
}  // namespace stfs
