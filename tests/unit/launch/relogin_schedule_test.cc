#include "deploy/launch/session/relogin_schedule.h"

#include <functional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

class Relogins : public testing::Test {
 protected:
  // Finds the host lost once a second for that long, and returns the seconds at which it logs in.
  std::vector<int> LoginsDuring(absl::Duration duration, const std::function<void()>& log_in) {
    std::vector<int> seconds;
    for (int second = 0; second < absl::ToInt64Seconds(duration); ++second) {
      if (schedule_.IsDue(now_, /*login_under_way=*/false)) {
        schedule_.NoteLogin(now_);
        seconds.push_back(second);
        log_in();
      }
      now_ += absl::Seconds(1);
    }
    return seconds;
  }

  ReloginSchedule schedule_;
  absl::Time now_ = absl::UnixEpoch();
};

TEST_F(Relogins, BackOffAndEndAfterAboutADay) {
  const std::vector<int> seconds =
      LoginsDuring(absl::Hours(48), [&] { schedule_.LoginFailed("No route to host"); });
  EXPECT_THAT(std::vector(seconds.begin(), seconds.begin() + 5),
              testing::ElementsAre(0, 1, 3, 7, 15));
  EXPECT_EQ(seconds.back() / 3600, 24);
}

TEST_F(Relogins, ARefusedKeyIsTriedTwice) {
  const auto refuse = [&] { schedule_.LoginFailed("Permission denied (publickey)"); };
  EXPECT_EQ(LoginsDuring(absl::Hours(1), refuse).size(), 2);
}

TEST_F(Relogins, OnlyAnAgentThatLivesLongStartsTheCountAfresh) {
  EXPECT_EQ(LoginsDuring(absl::Minutes(1), [&] { schedule_.MayStartAgent(now_); }).size(), 6);
  schedule_.MayStartAgent(now_);
  now_ += absl::Hours(1);
  EXPECT_THAT(LoginsDuring(absl::Seconds(4), [] {}), testing::ElementsAre(0, 1, 3));
}

TEST_F(Relogins, AHostWhoseAgentWasToldToLeaveComesBackOnlyAfterAnOutage) {
  schedule_.AgentLeft();
  const auto refuse_agent = [&] { EXPECT_FALSE(schedule_.MayStartAgent(now_)); };
  EXPECT_EQ(LoginsDuring(absl::Hours(1), refuse_agent).size(), 6);
  schedule_.AgentLeft();
  schedule_.LoginFailed("Connection refused");
  EXPECT_TRUE(schedule_.MayStartAgent(now_));
}

}  // namespace
}  // namespace muster
