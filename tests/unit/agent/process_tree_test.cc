#include "client/keeper/process_tree.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "client/keeper/spawn.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(ParseProcess, IsNotMisledByTheName) {
  const std::optional<Process> process = ParseProcess(
      "42 (a) R 1 (b) D 7 8 9 0 -1 0 0 0 0 0 100 50 30 20 20 0 1 0 5 6 3 18446744073709551615 "
      "0 0 0 0 0 0 0 6 0 0 0 0 17 1\n");
  ASSERT_TRUE(process.has_value());
  EXPECT_EQ(process->parent, 7);
  EXPECT_EQ(process->session, 9);
  EXPECT_EQ(process->cpu_time, absl::Seconds(2));
  EXPECT_EQ(process->resident_bytes, 3 * getpagesize());
  EXPECT_EQ(process->ignored_signals, 6);
  EXPECT_EQ(DescribeSurvivors({*process}), "pid 42 (a) R 1 (b, state D) outlived SIGKILL");
  EXPECT_FALSE(ParseProcess("").has_value());
}

TEST(Descendants, FindsAGrandchildEitherWay) {
  Pipe ready = MakePipe().value();
  // The pipe passes as stdin, and its end says that the grandchild is there.
  const FileChild child = Spawn({"sh", "-c", "setsid sleep 60 & exec sleep 60 0>&-"},
                                {.env = "PATH=/usr/bin:/bin"}, ready.write.get())
                              .value();
  const pid_t shell = child.pid();
  ready.write.Reset();
  ASSERT_TRUE(ReadAll(ready.read.get(), 1).ok());
  const std::vector<Process> tree = Descendants(getpid());
  const std::vector<pid_t> scanned = DescendantIdsByScan(getpid());
  const std::vector<pid_t> first = DescendantIds(getpid(), /*most=*/1);
  KillProcesses(tree, "the test is over");
  waitpid(shell, nullptr, 0);
  ASSERT_EQ(tree.size(), 2);
  EXPECT_EQ(tree[0].pid, shell);
  EXPECT_EQ(tree[1].parent, shell);
  EXPECT_THAT(scanned, testing::ElementsAre(shell, tree[1].pid));
  EXPECT_THAT(first, testing::ElementsAre(shell));
}

}  // namespace
}  // namespace muster
