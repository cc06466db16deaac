#include <gtest/gtest.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <fstream>

extern "C" {
#include "runtime/cpu/quota.h"
}

namespace {

/// A folder that stands for /proc/self, with the control groups mounted inside it.
class Quota : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::app) << text << "\n";
  }

  void mount(const std::string& root, const std::string& at, const std::string& kind) const {
    write("mountinfo",
          "37 36 0:33 " + root + " " + (folder_ / at).string() + " rw shared:9 - " + kind);
  }

  int quota() const { return processorQuota(folder_.c_str()); }

 private:
  std::filesystem::path folder_ = testing::TempDir() + "quota-" + std::to_string(getpid());
};

TEST_F(Quota, IsTheTightestOfTheGroupAndThoseAboveItRoundedUp) {
  mount("/", "unified", "cgroup2 cgroup2 rw");
  write("cgroup", "0::/pods/one");
  write("unified/pods/one/cpu.max", "max 100000");
  EXPECT_EQ(quota(), INT_MAX);
  write("unified/cpu.max", "800000 100000");
  write("unified/pods/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Quota, IsFoundInAContainersPartOfTheOlderHierarchy) {
  mount("/docker/abc", "set", "cgroup cgroup rw,cpuset");
  mount("/docker/abc", "time", "cgroup cgroup rw,cpu,cpuacct");
  write("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc/job\n0::/");
  write("time/cpu.cfs_quota_us", "-1");
  write("time/cpu.cfs_period_us", "100000");
  EXPECT_EQ(quota(), INT_MAX);
  write("time/job/cpu.cfs_quota_us", "50000");
  write("time/job/cpu.cfs_period_us", "100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(Quota, IsNoneWhereTheFilesAreMissingOrMakeNoSense) {
  EXPECT_EQ(quota(), INT_MAX);
  mount("/", "unified", "cgroup2 cgroup2 rw");
  write("cgroup", "nonsense\n0::/");
  write("unified/cpu.max", "100000 0");
  EXPECT_EQ(quota(), INT_MAX);
}

}  // namespace
