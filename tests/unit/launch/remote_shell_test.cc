#include "deploy/launch/session/remote_shell.h"

#include <optional>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

// The words that `printf` gets when it stands in for the user's remote shell.
std::string WordsGiven(const std::string& options, const Host& host) {
  EventLoop loop;
  ChildProcesses children(loop);
  bool ended = false;
  const Invocation shell = RemoteShell({.ssh_command = "printf '<%s>' " + options}, {host});
  const auto child = children.Start(shell, [&](int) { ended = true; });
  loop.RunUntil([&] { return ended; });
  return ReadAll(child->out.get(), 1000).value_or("");
}

TEST(RemoteShell, AnotherProgramIsCalledAsRshIs) {
  EXPECT_EQ(WordsGiven("'a b'", {.name = "n1"}), "<a b><n1></bin/sh>");
  EXPECT_EQ(WordsGiven("", {.name = "n1", .user = "ann", .port = 7}),
            "<-l><ann><-p><7><n1></bin/sh>");
}

TEST(RemoteShell, DiagnosticsLeaveOutTheArgumentsOfTheUsersCommand) {
  const PlannedHost host = {{.name = "n1"}};
  EXPECT_EQ(DescribeRemoteShell(RemoteShell({.ssh_command = "login --token=secret"}, host)),
            "login [rest of --ssh-command] n1 /bin/sh");
}

TEST(RemoteShell, AHostsNameStaysText) {
  EXPECT_EQ(WordsGiven("pod/{host} --", {.name = "$(x);'"}), "<pod/$(x);'><--></bin/sh>");
}

TEST(RemoteShell, OnlyPassingRefusalsAreTriedAgainAndNotForEver) {
  const std::string busy = "kex_exchange_identification: read: Connection reset by peer\n";
  EXPECT_TRUE(RetryDelay(busy, 1).has_value());
  EXPECT_FALSE(RetryDelay(busy, 10).has_value());
  EXPECT_FALSE(RetryDelay("ann@jump: Permission denied (publickey).\n" + busy, 1).has_value());
  EXPECT_FALSE(RetryDelay("ssh: connect to host n1 port 22: No route to host", 1).has_value());
}

TEST(RemoteShell, AFailureIsOnePrintableLineOfTheLastWords) {
  EXPECT_EQ(ExplainShellFailure({}, "a\r\nb\n\nc\x1b\nd.\r\n", 255), "b; c\\x1b; d");
  EXPECT_EQ(ExplainShellFailure({}, "", 137), "the remote shell was killed by SIGKILL");
}

}  // namespace
}  // namespace muster
