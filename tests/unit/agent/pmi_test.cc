#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/agent/mpi/pmi_host.h"
#include "client/agent/mpi/pmi_wire.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using ::testing::HasSubstr;

TEST(PmiWire, FieldsComeInAnyOrderAndAValueRunsToTheEnd) {
  const PmiRequest request = ParsePmiRequest("  key=k \t cmd=put extra=1 value=a=b c").value();
  EXPECT_EQ(request.command, "put");
  EXPECT_EQ(request.Text("key"), "k");
  EXPECT_EQ(request.Text("value"), "a=b c");
  EXPECT_EQ(request.Number("key"), std::nullopt);
  for (const char* line : {"", "put", "cmd=", "key=k", "cmd=put key", "cmd=put =k"}) {
    EXPECT_FALSE(ParsePmiRequest(line).ok()) << line;
  }
  EXPECT_FALSE(ParsePmiRequest("cmd=put value=" + std::string(kPmiMaxLineBytes, 'x')).ok());
}

TEST(PmiWire, AMappingExpandsToTheNodesThatItWasMadeOf) {
  EXPECT_EQ(PmiProcessMapping({0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}), "(vector,(0,2,2),(2,2,4))");
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<int> nodes(1 + random() % 30);
    for (int& node : nodes) node = static_cast<int>(random() % 3);
    const std::vector<std::string> numbers = absl::StrSplit(
        PmiProcessMapping(nodes).value_or(""), absl::ByAnyChar("(vector,)"), absl::SkipEmpty());
    std::vector<int> expanded;
    for (size_t i = 0; i + 2 < numbers.size(); i += 3) {
      for (int node = 0; node < std::stoi(numbers[i + 1]); ++node) {
        expanded.insert(expanded.end(), std::stoi(numbers[i + 2]), std::stoi(numbers[i]) + node);
      }
    }
    EXPECT_EQ(expanded, nodes);
  }
  std::vector<int> alternating(1000);
  for (size_t i = 0; i < alternating.size(); i += 2) alternating[i] = 1;
  EXPECT_EQ(PmiProcessMapping(alternating), std::nullopt);
}

// Ranks 4 and 5 of 8 are here, in slots 0 and 1.
class PmiHostTest : public ::testing::Test {
 protected:
  PmiHostTest() {
    EXPECT_TRUE(host_.Connected(0) && host_.Connected(1));
    EXPECT_TRUE(host_.TakeEffects().find_mapping);
  }

  PmiEffects Send(int slot, const std::string& line) {
    host_.LineReceived(slot, line);
    return host_.TakeEffects();
  }
  std::string Ask(int slot, const std::string& line) {
    return Send(slot, line).replies.at(0).second;
  }
  v1::Exit ExitWith(int slot, int code) {
    v1::Exit exit;
    exit.set_code(code);
    host_.Exited(slot, exit);
    return exit;
  }

  PmiHost host_{"world", 8, {{0, {MakeTaskId("worker", 4), 4}}, {1, {MakeTaskId("worker", 5), 5}}}};
};

TEST_F(PmiHostTest, PutsLeaveOnceForEachBarrierAndGetsNeverLeave) {
  EXPECT_FALSE(Send(0, "cmd=put kvsname=world key=a value=1").puts);
  EXPECT_FALSE(Send(1, "cmd=put kvsname=world key=b value=2 3").puts);
  EXPECT_FALSE(Send(0, "cmd=barrier_in").puts);
  EXPECT_EQ(Send(1, "cmd=barrier_in").puts, "a 1\nb 2 3\n");
  host_.BarrierEnded(std::string("far 9\na 1\nb 2 3\n"));
  EXPECT_EQ(host_.TakeEffects().replies.size(), 2U);
  EXPECT_THAT(Ask(0, "cmd=get kvsname=world key=far"), HasSubstr("rc=0 msg=success value=9\n"));
  EXPECT_THAT(Ask(0, "cmd=get kvsname=world key=absent"), HasSubstr("rc=-1"));
  Send(0, "cmd=barrier_in");
  EXPECT_EQ(Send(1, "cmd=barrier_in").puts, "");
}

TEST_F(PmiHostTest, TheWorldsKeysHaveALimitThatAReplacedValueDoesNotUseUp) {
  const std::string value(100 << 20, 'x');
  const auto meet = [&](const std::string& key) {
    Send(0, "cmd=barrier_in");
    Send(1, "cmd=barrier_in");
    host_.BarrierEnded(absl::StrCat(key, " ", value, "\n"));
    return host_.TakeEffects();
  };
  for (const char* key : {"a", "b", "a"}) EXPECT_EQ(meet(key).replies.size(), 2U);
  EXPECT_EQ(meet("c").aborts.size(), 2U);
  EXPECT_THAT(ExitWith(0, 1).detail(), HasSubstr("at most 256 MiB in all"));
}

TEST_F(PmiHostTest, TheMappingIsAwaited) {
  EXPECT_TRUE(Send(0, "cmd=get key=PMI_process_mapping").replies.empty());
  host_.MappingFound(std::optional<std::string>("(vector,(0,4,2))"));
  EXPECT_THAT(host_.TakeEffects().replies.at(0).second, HasSubstr("value=(vector,(0,4,2))\n"));
}

TEST_F(PmiHostTest, AStopLetsRanksThroughMpiFinalizeButNotThroughMpiInit) {
  const auto meet = [&](const absl::StatusOr<std::string>& result) {
    Send(0, "cmd=barrier_in");
    Send(1, "cmd=barrier_in");
    host_.BarrierEnded(result);
    return host_.TakeEffects();
  };
  meet(std::string());
  EXPECT_EQ(meet(absl::AbortedError("stopped")).replies.size(), 2U);
  for (const int slot : {0, 1}) {
    Send(slot, "cmd=finalize");
    EXPECT_TRUE(host_.Connected(slot));
  }
  EXPECT_EQ(meet(absl::AbortedError("stopped")).aborts.size(), 2U);
}

TEST_F(PmiHostTest, AnAbortNeverReadsAsSuccess) {
  EXPECT_EQ(Send(0, "cmd=abort exitcode=256 message=two words").aborts.at(0).code, 1);
  EXPECT_THAT(ExitWith(0, 0).detail(), HasSubstr("MPI_Abort with code 256"));
  EXPECT_EQ(Send(1, "cmd=abort exitcode=-1").aborts.at(0).code, 255);
}

TEST_F(PmiHostTest, WhatCannotBeServedFailsTheTaskByName) {
  EXPECT_EQ(Send(0, "mcmd=spawn").aborts.size(), 1U);
  EXPECT_THAT(ExitWith(0, 1).detail(), HasSubstr("MPI_Comm_spawn"));
  EXPECT_FALSE(host_.Connected(1));
  EXPECT_THAT(ExitWith(1, 1).detail(), HasSubstr("a second process"));
}

TEST(PmiHostProperty, AnyLineGetsOneBoundedReplyOrWaitsOrFailsItsTask) {
  const std::vector<std::string> parts = absl::StrSplit(
      "cmd=put |cmd=get |cmd=barrier_in |cmd=init |cmd=abort |cmd=lookup_name |key=k |key= |value=|"
      "pmi_version=1 |exitcode=99999999999 |=|\t|\xff|x",
      '|');
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    PmiHost host("world", 2, {{0, {MakeTaskId("worker", 0), 0}}});
    ASSERT_TRUE(host.Connected(0));
    host.TakeEffects();
    std::string line;
    for (size_t count = random() % 5; count > 0; --count) line += parts[random() % parts.size()];
    if (random() % 10 == 0) line.append(random() % (2 * kPmiMaxLineBytes), 'x');
    host.LineReceived(0, line);
    const PmiEffects effects = host.TakeEffects();
    EXPECT_EQ(effects.replies.size() + effects.aborts.size() + (effects.puts ? 1 : 0), 1U) << line;
    for (const auto& [slot, text] : effects.replies) EXPECT_EQ(text.find('\n'), text.size() - 1);
    for (const PmiAbort& abort : effects.aborts) EXPECT_NE(abort.code, 0);
  }
}

}  // namespace
}  // namespace muster
