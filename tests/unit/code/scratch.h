#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/file.h"
#include "deploy/code/paths.h"

namespace muster {

// A test with a directory of its own.
class ScratchTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(scratch_.data()), nullptr); }
  void TearDown() override { EXPECT_EQ(RemoveAll(scratch_), absl::OkStatus()); }

  std::string At(const std::string& path) const { return JoinPath(scratch_, path); }
  // Replaces the file by a new one, and makes the directories above it.
  static void Put(const std::string& path, const std::string& text) {
    ASSERT_EQ(MakeDirectories(std::string(ParentPath(path))), absl::OkStatus());
    ASSERT_EQ(ReplaceFile(path, text), absl::OkStatus());
  }

 private:
  std::string scratch_ = testing::TempDir() + "muster-code-XXXXXX";
};

}  // namespace muster
