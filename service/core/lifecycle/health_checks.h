#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "service/core/attempt/attempt.h"
#include "service/core/membership/place_members.h"

namespace muster {

// Decides when agents check their hosts, and puts their answers in the roster. A host is asked when
// someone needs a fresh answer, and now and then while it is sick or a spare. It is never asked
// while its workers or services run.
//
// Only the answers are stored, so a restarted server asks again.
class HealthChecks {
 public:
  HealthChecks(JobContext& context, Roster& roster) : context_(context), roster_(roster) {}

  // From now on the members that have no task in `attempt` count as spares. It is null while the
  // job gathers, and otherwise must stay valid until the next call.
  void SetAttempt(const Attempt* attempt);
  // No answer to a question that was asked before now is fresh.
  void Expire() { first_fresh_ = last_number_ + 1; }
  // Does the same for one member that has no task, and asks it again.
  void Recheck(const Member& member);
  // Returns whether all these members have a fresh answer, and asks those that lack one. If it
  // returns false, TakeChanged() becomes true once they have answered or their time is up.
  bool Settle(const Members& members);
  // Returns whether the member's health has changed.
  bool Answered(const Member& member, v1::Health health);

  // Returns the number of the question that the member has yet to answer, or 0.
  int64_t OpenCheck(const Member& member) const;
  // Whether the last call of Settle() still waits for an answer.
  bool awaiting() const { return !awaited_.empty(); }
  // These two return what has happened since their last call.
  Members TakeAsked() { return std::exchange(asked_, {}); }
  bool TakeChanged() { return std::exchange(changed_, false); }

 private:
  struct Host {
    explicit Host(Timers& timers) : timer(timers) {}

    // The numbers of the last question, and of the last that was answered or given up.
    int64_t asked = 0;
    int64_t answered = 0;
    // The wait before its next check.
    absl::Duration interval;
    // It runs out when an open question is given up, or else when the next is due.
    Timer timer;
  };

  Host& HostOf(const Member& member);
  bool IsWatched(const Member& member) const;
  void Ask(const Member& member);
  void ArmDeadline(const Member& member);
  void Close(const Member& member);

  JobContext& context_;
  Roster& roster_;
  const Attempt* attempt_ = nullptr;
  // The key is a member's number, and so are the elements of `awaited_`.
  std::map<int, Host> hosts_;
  std::set<int> awaited_;
  int64_t last_number_ = 0;
  int64_t first_fresh_ = 1;
  Members asked_;
  bool changed_ = false;
};

}  // namespace muster
