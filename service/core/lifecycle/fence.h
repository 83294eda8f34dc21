#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/core/lifecycle/witness_choice.h"

namespace muster {

// Keeps the next attempt from starting while a task of this one may still run on a lost host.
//
// Such a task is known to be over when its agent says so, or when the host's lease must have ended.
// That is soon if the host has promised to keep to its short lease, and enough of its witnesses
// have dismissed it. Otherwise it takes the whole window and the grace. Nothing here is stored:
// agents say it all again to a server that has restarted.
class Fence {
 public:
  // The longest wait for a lost host. Its text reads "the tasks on n2 are sure to have stopped".
  struct Wait {
    std::string text;
    absl::Time until;
  };

  // With `may_move`, the next attempt could do without one of this one's hosts. Everything that is
  // given by reference must outlive the fence.
  Fence(JobContext& context, const Roster& roster, const Attempt& attempt, bool may_move)
      : context_(context), roster_(roster), attempt_(attempt), may_move_(may_move) {}

  // Adds the member's witnesses, and the hosts that it is to dismiss.
  void AddWitnesses(const Member& member, v1::Wanted& wanted) const;
  void Report(const Member& member, const v1::WitnessReport& report);
  void MemberLost(const Member& member);
  // A member without tasks has come, and may be a witness for hosts that have none.
  void SpareArrived();
  // Returns the members for which AddWitnesses() has changed since the last call.
  std::vector<const Member*> TakeChanged() { return std::exchange(changed_, {}); }

  // Returns whether no task on a lost host can be running. If one can, the job gets a step when
  // that may have changed, and when the wait becomes worth a notice.
  bool Passed();
  // Whether the last call of Passed() returned false, and its step is still to come.
  bool waiting() const { return timer_.pending(); }
  // Whether that wait has lasted for longer than the witnesses usually take.
  bool worth_a_notice() const { return context_.now() >= notice_at_; }
  // Call it only while waiting().
  Wait Describe() const;

 private:
  bool HasWitnesses(const Member& member) const;
  void Dismiss(int host);
  // Returns when the witness's answers to the host must have expired, which may be never.
  absl::Time AnswersExpireAt(int witness, int host) const;
  absl::Time SafeAt(int host) const;
  // Returns the lost host that is safe last. There must be one.
  int Slowest() const;

  JobContext& context_;
  const Roster& roster_;
  const Attempt& attempt_;
  const bool may_move_;
  const WitnessChoice choice_{roster_, attempt_};

  // All of these hold members' numbers.
  std::set<int> lost_;
  // By host: the witnesses that it has named in its promise.
  std::map<int, std::vector<int>> promises_;
  // By witness: the hosts that it is told to dismiss, and those that it says it has.
  std::map<int, std::set<int>> to_dismiss_;
  std::map<int, std::set<int>> dismissed_;

  std::vector<const Member*> changed_;
  absl::Time notice_at_ = absl::InfiniteFuture();
  Timer timer_{context_.timers};
};

}  // namespace muster
