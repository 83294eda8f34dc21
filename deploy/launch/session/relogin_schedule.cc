#include "deploy/launch/session/relogin_schedule.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace muster {
namespace {

constexpr absl::Duration kFirstReloginWait = absl::Seconds(1);
constexpr absl::Duration kLongestReloginWait = absl::Minutes(5);
constexpr absl::Duration kLoginTimeout = absl::Minutes(1);
constexpr absl::Duration kLongAgentLife = absl::Minutes(10);
constexpr int kMostRelogins = 300;
constexpr int kMostRefusedLogins = 2;

}  // namespace

bool ReloginSchedule::IsDue(absl::Time now, bool login_under_way) {
  if (agent_started_at_ && now - *agent_started_at_ >= kLongAgentLife) tries_ = refusals_ = 0;
  agent_started_at_.reset();
  if (tries_ >= kMostRelogins || refusals_ >= kMostRefusedLogins || looks_for_outage_ == 0) {
    return false;
  }
  constexpr int kMostDoublings = 16;
  absl::Duration wait = std::min(
      kFirstReloginWait * (1 << std::clamp(tries_ - 1, 0, kMostDoublings)), kLongestReloginWait);
  if (login_under_way) wait = std::max(wait, kLoginTimeout);
  return now >= last_try_at_ + wait;
}

void ReloginSchedule::NoteLogin(absl::Time now) {
  ++logins_;
  ++tries_;
  last_try_at_ = now;
}

bool ReloginSchedule::MayStartAgent(absl::Time now) {
  if (looks_for_outage_) {
    --*looks_for_outage_;
    return false;
  }
  agent_started_at_ = now;
  return true;
}

void ReloginSchedule::LoginFailed(absl::string_view error) {
  looks_for_outage_.reset();
  if (absl::StrContains(error, "Permission denied (")) ++refusals_;
}

}  // namespace muster
