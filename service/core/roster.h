#pragma once

#include <array>
#include <deque>
#include <functional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "muster/v1/control.pb.h"
#include "service/core/records.pb.h"
#include "service/core/rows.h"
#include "service/core/waiters.h"

namespace muster {

// An agent of a job, or a host on which one is expected.
struct Member {
  explicit Member(Timers& timers) : silence(timers) {}

  int number() const { return record.number(); }
  const v1::Offer& offer() const { return record.request().offer(); }
  const std::string& name() const { return offer().name(); }
  // It can take tasks now.
  bool available() const { return record.state() == record::Member::PRESENT && !record.leaving(); }

  record::Member record;
  // Its record is on disk once this is.
  Gate stored = kNoGate;
  absl::Time last_heard;
  Timer silence;
};

// Who belongs to a job, and who is still there. Members are never removed, so
// their numbers and addresses are stable. A launcher's hosts come first, in order.
class Roster {
 public:
  // `on_silent` is called when a member has become lost by not being heard.
  Roster(Context& context, const record::Job& job, std::function<void(Member&)> on_silent);
  absl::Status Restore(const JobRows& rows);

  void Expect(const v1::ExpectedHost& host);
  // Adds the agent, or finds it again. The request must have passed CheckRegistration().
  absl::StatusOr<Member*> Admit(const v1::RegisterRequest& request, const std::string& peer_host,
                                bool managed);
  // Before a placement: lets the ports that agents have changed take effect.
  void RenewPorts();
  Member* Find(const std::string& agent_id);

  // Returns true if that made the member available.
  bool Heard(Member& member);
  void Disconnected(Member& member);
  void Lose(Member& member, std::string error, bool dead);
  void Leave(Member& member);
  // Stores a change to any other field of the member's record.
  void Save(Member& member);

  std::deque<Member>& members() { return members_; }
  const std::deque<Member>& members() const { return members_; }
  int available() const { return available_; }
  int64_t available_slots() const { return available_slots_; }
  // Expected hosts, other than spares, that have neither registered nor failed.
  int awaited() const { return awaited_; }
  // Members that may yet become available.
  int pending() const { return pending_; }
  bool all_left() const { return left_ > 0 && left_ == static_cast<int>(members_.size()); }

  // What the member has promised, and how often it must be heard: see agent.proto.
  absl::Duration Window(const Member& member) const;
  absl::Duration Heartbeat(const Member& member) const;

 private:
  template <typename Change>
  void Update(Member& member, Change change);
  void Count(const Member& member, int sign);
  void Index(const Member& member);
  absl::Status CheckUnclaimed(const v1::Offer& offer) const;
  absl::Duration Patience(const Member& member) const;
  void AwaitWord(Member& member, absl::Time deadline);

  Context& context_;
  const record::Job& job_;
  const std::function<void(Member&)> on_silent_;
  std::deque<Member> members_;
  absl::flat_hash_map<std::string, int> by_agent_id_;
  // "worker:3" or "node rank 2" → the members that have claimed it.
  absl::flat_hash_map<std::string, std::vector<int>> claims_;
  int available_ = 0;
  int64_t available_slots_ = 0;
  int awaited_ = 0;
  int pending_ = 0;
  int left_ = 0;
};

}  // namespace muster
