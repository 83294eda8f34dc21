#include "client/signal_policy.h"

#include <csignal>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;
using enum SignalPolicy::Action;
using enum SignalPolicy::Receiver;

// Returns what a policy decides for signals that arrive `gap` apart.
std::vector<SignalPolicy::Action> Actions(SignalPolicy policy, const std::vector<int>& signals,
                                          absl::Duration gap = absl::Seconds(1)) {
  std::vector<SignalPolicy::Action> actions;
  absl::Time now = absl::UnixEpoch();
  for (const int signal : signals) {
    actions.push_back(policy.Decide(signal, now).action);
    now += gap;
  }
  return actions;
}

TEST(SignalPolicy, HeedsMappedSignalsAndLeavesIgnoredOnesAlone) {
  const SignalPolicy policy(kRun, {{SIGQUIT, SIGTERM}});
  EXPECT_THAT(policy.HeededSignals([](int signal) { return signal == SIGHUP; }),
              UnorderedElementsAre(SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGQUIT));
}

TEST(SignalPolicy, OnlyCtrlCEscalatesForRun) {
  EXPECT_THAT(Actions({kRun, {}}, {SIGTERM, SIGHUP, SIGINT, SIGTERM, SIGINT, SIGINT, SIGINT}),
              ElementsAre(kStop, kStop, kKill, kKill, kAbandon, kGiveUp, kGiveUp));
}

TEST(SignalPolicy, EveryRequestEscalatesForAnAgentWhichNeverGivesUp) {
  EXPECT_THAT(Actions({kAgent, {}}, {SIGTERM, SIGUSR1, SIGHUP, SIGTERM, SIGINT}),
              ElementsAre(kStop, kRelay, kKill, kAbandon, kAbandon));
}

TEST(SignalPolicy, SignalsThatArriveTogetherAreOneRequestUnlessTheyAreCtrlC) {
  for (const auto receiver : {kRun, kAgent}) {
    EXPECT_THAT(Actions({receiver, {}}, {SIGTERM, SIGHUP, SIGUSR1, SIGUSR1, SIGINT, SIGINT},
                        absl::Milliseconds(1)),
                ElementsAre(kStop, kIgnore, kRelay, kRelay, kKill, kAbandon));
  }
}

TEST(SignalPolicy, TranslatesOnceAndRemembersTheFirstRequest) {
  SignalPolicy policy(kRun, {{SIGUSR1, SIGHUP}, {SIGHUP, SIGUSR2}});
  EXPECT_EQ(policy.Decide(SIGHUP, absl::UnixEpoch()).ToString(), "relay SIGUSR2");
  EXPECT_EQ(policy.stop_signal(), 0);
  EXPECT_EQ(policy.Decide(SIGUSR1, absl::UnixEpoch()).ToString(), "stop with SIGHUP");
  EXPECT_EQ(policy.Decide(SIGINT, absl::UnixEpoch()).action, kKill);
  EXPECT_EQ(policy.stop_signal(), SIGHUP);
}

TEST(SignalPolicy, ASignalMappedToKillSkipsTheGraceOfRunAndIsRelayedByAnAgent) {
  EXPECT_THAT(Actions({kRun, {{SIGUSR1, SIGKILL}}}, {SIGTERM, SIGUSR1}, absl::ZeroDuration()),
              ElementsAre(kStop, kKill));
  EXPECT_THAT(Actions({kAgent, {{SIGUSR1, SIGKILL}}}, {SIGUSR1}), ElementsAre(kRelay));
}

}  // namespace
}  // namespace muster
