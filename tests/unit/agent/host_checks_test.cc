#include "client/agent/health/host_checks.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

class HostChecks : public testing::Test {
 protected:
  HostChecks() { std::filesystem::create_directories(root_); }
  ~HostChecks() override { std::filesystem::remove_all(root_); }

  void SetPort(const std::string& device, const std::string& state) const {
    const std::string port = absl::StrCat(root_, "/", device, "/ports/1");
    ASSERT_TRUE(MakeDirectories(port).ok() && ReplaceFile(port + "/state", state).ok());
  }

  const std::string root_ = absl::StrCat(testing::TempDir(), "host-checks-", getpid());
};

TEST_F(HostChecks, OnlyAPortThatWasActiveCanGoDown) {
  InfinibandCheck check(root_);
  SetPort("mlx5_0", "4: ACTIVE\n");
  SetPort("mlx5_1", "1: DOWN\n");
  EXPECT_EQ(check.Run(), "");
  SetPort("mlx5_0", "2: INIT\n");
  EXPECT_EQ(check.Run(), "InfiniBand port mlx5_0:1 has gone down");
  SetPort("mlx5_0", "4: ACTIVE\n");
  EXPECT_EQ(check.Run(), "");
  std::filesystem::remove_all(root_);
  EXPECT_EQ(check.Run(), "InfiniBand port mlx5_0:1 has gone down");
  EXPECT_EQ(InfinibandCheck(root_).Run(), "");
}

TEST_F(HostChecks, OnlyADirectoryThatWasThereCanVanish) {
  DirectoryCheck working(root_, /*may_vanish=*/false);
  DirectoryCheck temporary(root_, /*may_vanish=*/true);
  EXPECT_EQ(working.Run() + temporary.Run(), "");
  std::filesystem::remove_all(root_);
  EXPECT_EQ(working.Run(), root_ + " has vanished");
  EXPECT_EQ(temporary.Run(), "");
  EXPECT_EQ(DirectoryCheck(root_, /*may_vanish=*/false).Run(), "");
}

TEST_F(HostChecks, AFileSystemWithoutASizeIsNotFull) {
  EXPECT_EQ(DirectoryCheck("/proc", /*may_vanish=*/false).Run(), "");
}

TEST_F(HostChecks, OnlyAGpuThatWasUsableCanVanish) {
  const Gpu good = {.uuid = "GPU-1"};
  const Gpu dead = {.uuid = "GPU-2", .unusable = true};
  GpuCheck check;
  EXPECT_EQ(check.Run(absl::UnavailableError("no driver")), "");
  EXPECT_EQ(check.Run(std::vector{good, dead}), "");
  EXPECT_EQ(check.Run(std::vector{dead}), "GPU-1 has vanished or failed");
  EXPECT_THAT(check.Run(absl::UnavailableError("no driver")), testing::HasSubstr("no driver"));
  EXPECT_EQ(check.Run(std::vector{good}), "");
}

}  // namespace
}  // namespace muster
