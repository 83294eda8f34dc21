#include "client/signal_policy.h"

#include <csignal>
#include <map>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;
using enum SignalPolicy::Action;

// Returns what a policy decides for signals that arrive `gap` apart.
std::vector<SignalPolicy::Action> Actions(const std::vector<int>& signals,
                                          absl::Duration gap = absl::Seconds(1),
                                          std::map<int, int> mapping = {}) {
  SignalPolicy policy(std::move(mapping));
  std::vector<SignalPolicy::Action> actions;
  absl::Time now = absl::UnixEpoch();
  for (const int signal : signals) {
    actions.push_back(policy.Decide(signal, now).action);
    now += gap;
  }
  return actions;
}

TEST(SignalPolicy, HeedsMappedSignalsAndLeavesIgnoredOnesAlone) {
  const SignalPolicy policy(std::map<int, int>{{SIGQUIT, SIGTERM}});
  EXPECT_THAT(policy.HeededSignals([](int signal) { return signal == SIGHUP; }),
              UnorderedElementsAre(SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGQUIT));
}

TEST(SignalPolicy, OnlyCtrlCEscalates) {
  EXPECT_THAT(Actions({SIGTERM, SIGHUP, SIGINT, SIGTERM, SIGINT, SIGINT, SIGINT}),
              ElementsAre(kStop, kStop, kKill, kKill, kAbandon, kGiveUp, kGiveUp));
}

TEST(SignalPolicy, SignalsThatArriveTogetherAreOneRequestUnlessTheyAreCtrlC) {
  EXPECT_THAT(Actions({SIGTERM, SIGHUP, SIGUSR1, SIGUSR1, SIGINT, SIGINT}, absl::Milliseconds(1)),
              ElementsAre(kStop, kIgnore, kRelay, kRelay, kKill, kAbandon));
}

TEST(SignalPolicy, TranslatesOnceAndRemembersTheFirstRequest) {
  SignalPolicy policy({{SIGUSR1, SIGHUP}, {SIGHUP, SIGUSR2}});
  EXPECT_EQ(policy.Decide(SIGHUP, absl::UnixEpoch()).ToString(), "relay SIGUSR2");
  EXPECT_EQ(policy.stop_signal(), 0);
  EXPECT_EQ(policy.Decide(SIGUSR1, absl::UnixEpoch()).ToString(), "stop with SIGHUP");
  EXPECT_EQ(policy.Decide(SIGINT, absl::UnixEpoch()).action, kKill);
  EXPECT_EQ(policy.stop_signal(), SIGHUP);
}

TEST(SignalPolicy, ASignalMappedToKillSkipsTheGrace) {
  EXPECT_THAT(Actions({SIGTERM, SIGUSR1}, absl::ZeroDuration(), {{SIGUSR1, SIGKILL}}),
              ElementsAre(kStop, kKill));
}

}  // namespace
}  // namespace muster
