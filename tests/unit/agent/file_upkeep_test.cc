#include "client/agent/health/file_upkeep.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(FileUpkeepTest, MakesRemovedFilesAgainAndRenewsTheirTimes) {
  namespace fs = std::filesystem;
  const std::string root = absl::StrCat(testing::TempDir(), "file-upkeep-", getpid());
  const std::string ticket = root + "/ticket";
  AgentFiles files;
  files.set_scratch_root(root);
  files.set_ticket_path(ticket);
  files.set_ticket("secret");
  {
    EventLoop loop;
    FileUpkeep upkeep(loop, absl::Milliseconds(5));
    upkeep.Start(files);
    const auto has_ticket = [&] { return ReadFile(ticket).value_or("") == "secret"; };
    ASSERT_TRUE(loop.RunUntil(has_ticket, absl::Minutes(1)));
    fs::remove(ticket);
    ASSERT_TRUE(loop.RunUntil(has_ticket, absl::Minutes(1)));

    const fs::file_time_type old = fs::last_write_time(ticket) - std::chrono::hours(240);
    for (const std::string& path : {root, ticket}) {
      fs::last_write_time(path, old);
      EXPECT_TRUE(loop.RunUntil([&] { return fs::last_write_time(path) > old; }, absl::Minutes(1)));
    }
  }
  fs::remove_all(root);
}

}  // namespace
}  // namespace muster
