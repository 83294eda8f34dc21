#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

// Says when to log in again to one host that a job has lost. The waits double from 1 s to 5
// minutes, and after about a day of tries the host is given up. An agent that has lived for ten
// minutes starts the count afresh.
class ReloginSchedule {
 public:
  // Returns how many logins have followed the first.
  int logins() const { return logins_; }

  // Call it each time that the host is found lost. A login that is under way gets at least a
  // minute before the next is due.
  bool IsDue(absl::Time now, bool login_under_way);
  void NoteLogin(absl::Time now);
  // A login has succeeded. Returns whether its agent may join the job.
  bool MayStartAgent(absl::Time now);
  // Someone has told the agent to leave. That is final, unless it was the host's shutdown: so the
  // host is taken back only if one of the next few logins fails.
  void AgentLeft() { looks_for_outage_ = kLooksForOutage; }
  // A host that refuses the user's key is tried only a few times, since repeats may lock the
  // account.
  void LoginFailed(absl::string_view error);

 private:
  static constexpr int kLooksForOutage = 6;

  int logins_ = 0;
  // These two count since an agent last lived long.
  int tries_ = 0;
  int refusals_ = 0;
  // This is set from AgentLeft() until a login fails, and counts the logins that are left.
  std::optional<int> looks_for_outage_;
  absl::Time last_try_at_ = absl::InfinitePast();
  // This is set from an agent's start until it is found lost.
  std::optional<absl::Time> agent_started_at_;
};

}  // namespace muster
