#include "sched/src/base/cpu_budget.hpp"

#include <gtest/gtest.h>

#include <fstream>

namespace weft::detail {
namespace {

class CgroupLimit : public testing::Test {
 protected:
  CgroupLimit() {
    std::string pattern = testing::TempDir() + "weft-cgroup-XXXXXX";
    root_ = mkdtemp(pattern.data());
  }
  ~CgroupLimit() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  void joinV2(const std::string& group) {
    write("proc/self/cgroup", "0::" + group + "\n");
    write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  }

  void setV1(const std::string& group, const std::string& quota) {
    write(group + "/cpu.cfs_quota_us", quota + "\n");
    write(group + "/cpu.cfs_period_us", "100000\n");
  }

  [[nodiscard]] std::optional<std::size_t> limit() const { return cgroupCpuLimit(root_); }

 private:
  std::filesystem::path root_;
};

TEST_F(CgroupLimit, V2RoundsUp) {
  joinV2("/");
  write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(limit(), 1U);
  write("sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(limit(), 3U);
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(limit(), std::nullopt);
}

TEST_F(CgroupLimit, V2TakesATighterParent) {
  joinV2("/pod/a:b/container");
  write("sys/fs/cgroup/pod/cpu.max", "200000 100000\n");
  write("sys/fs/cgroup/pod/a:b/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/a:b/container/cpu.max", "800000 100000\n");
  EXPECT_EQ(limit(), 2U);
}

TEST_F(CgroupLimit, V1FindsTheCpuControllerAmongOthers) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/pod/container\n0::/\n");
  write("proc/self/mountinfo",
        "35 30 0:31 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "36 30 0:32 / /cg/cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n");
  setV1("cg/cpuset", "100000");
  setV1("cg/cpu time", "-1");
  setV1("cg/cpu time/pod", "300000");
  setV1("cg/cpu time/pod/container", "400000");
  EXPECT_EQ(limit(), 3U);
}

TEST_F(CgroupLimit, V1InAContainerThatMountsItsOwnGroup) {
  write("proc/self/cgroup", "4:cpu:/docker/abc\n");
  write("proc/self/mountinfo",
        "36 30 0:32 /docker/abc /cg rw - cgroup cgroup rw,cpu\n"
        "37 30 0:32 /docker/other /elsewhere rw - cgroup cgroup rw,cpu\n");
  setV1("cg", "150000");
  setV1("elsewhere", "50000");
  EXPECT_EQ(limit(), 2U);
  setV1("cg", "50000");
  EXPECT_EQ(limit(), 1U);
  for (const char* malformed : {"", "0", "1x", "99999999999999999999999"}) {
    setV1("cg", malformed);
    EXPECT_EQ(limit(), std::nullopt) << malformed;
  }
}

TEST_F(CgroupLimit, MalformedFilesSetNoLimit) {
  EXPECT_EQ(limit(), std::nullopt);
  joinV2("/a");
  write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  for (const char* text :
       {"", "\n", "100000", "1 0", "0 1", "-5 100", "1x 1", "1 2 3", "99999999999999999999999 1"}) {
    write("sys/fs/cgroup/a/cpu.max", text);
    EXPECT_EQ(limit(), 4U) << text;
  }
  write("proc/self/mountinfo", "-\n- - - -\n1 2 3 4 5 6 - cgroup2\n\n");
  EXPECT_EQ(limit(), std::nullopt);
}

}  // namespace
}  // namespace weft::detail
