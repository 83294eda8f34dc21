#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/awake_timeout.h"
#include "muster/v1/control.pb.h"
#include "service/core/runtime/context.h"

namespace muster {

// An agent of a job, or a host on which a launcher is starting one. A member is "managed" if it has
// a control stream. An unmanaged one is a program that called Register through a client library.
struct Member {
  explicit Member(Timers& timers) : heartbeat_timer(timers) {}

  int number() const { return record.number(); }
  const v1::Offer& offer() const { return record.request().offer(); }
  const std::string& name() const { return offer().name(); }
  bool lost() const { return record.state() == record::Member::LOST; }
  // Whether it can take tasks now.
  bool available() const {
    return record.state() == record::Member::PRESENT && !record.leaving() && !unfit();
  }
  // Whether there is no use in waiting for it to become available.
  bool gone() const { return lost() || record.leaving() || !record.cannot_start().empty(); }
  // What is wrong with its host, as a clause such as "/tmp is full". It may be empty.
  const std::string& fault() const {
    return record.cannot_start().empty() ? record.health().fault() : record.cannot_start();
  }
  // Whether that fault bars it from all tasks.
  bool unfit() const { return record.health().unfit() || !record.cannot_start().empty(); }
  // Whether a network lies between it and the server.
  bool remote() const;
  // How events name it.
  v1::Event::Host EventHost() const;

  record::Member record;
  // The member may be greeted, or given tasks, once this gate is open.
  Gate gate = kNoGate;
  absl::Time last_heard;
  // When it was last heard after it had been overdue.
  absl::Time back_at = absl::InfinitePast();
  // The member is lost when this expires. The timer is for its checks.
  AwakeTimeout silence;
  Timer heartbeat_timer;
};

// Who belongs to a job, and who is still there. The roster alone changes its members. It saves
// their records, and emits the events of their coming and going.
//
// A member is lost when it has been silent for the heartbeat time-out. But if all of several remote
// hosts fall silent together, it is more likely the server that is cut off. Nothing could replace
// them, and they keep each other's tasks running, so they are awaited for their whole window.
//
// Members are never removed, so their numbers and references to them stay valid. The hosts that a
// launcher named come first, in its order.
class Roster {
 public:
  explicit Roster(JobContext& context) : context_(context) {}
  absl::Status Restore(const JobRows& rows);

  // Adds a host on which a launcher is starting an agent.
  void Expect(const v1::ExpectedHost& host);
  // Adds the agent, or finds it again. The request must have passed CheckRegistration().
  absl::StatusOr<const Member*> Admit(const v1::RegisterRequest& request,
                                      const std::string& peer_host, bool managed);
  // Lets the ports that agents have changed take effect. Call it before a placement.
  void RenewPorts();

  // Notes a sign of life. Returns true if that made the member available.
  bool Heard(const Member& member);
  // The member's control stream has closed.
  void Disconnected(const Member& member);
  // The launcher has reported `error`. With `dead`, the agent's process is known to have ended.
  void ReportLost(const Member& member, std::string error, bool dead);
  // The member takes no more tasks. `reason` is for the event. With `lease_expired`, which makes
  // leaving a failure, it is also the member's error in the job's status.
  void Leave(const Member& member, std::string reason, bool lease_expired = false);
  // Stores how all the member's tasks in this attempt ended, for a server that restarts.
  void RecordExit(const Member& member, v1::Exit exit);
  // Counts attempts that failed because of one of the member's tasks.
  void Blame(const Member& member, int attempts = 1);
  // These change the fields of record::Member that they are named for.
  void SetHealth(const Member& member, v1::Health health);
  void SetCannotStart(const Member& member, std::string why);
  void SetHasRun(const Member& member);
  void CountFreeRestart(const Member& member);
  void SetInventory(const Member& member, const v1::Inventory& inventory);
  // Holds back the member's orders until all that has been written so far is on disk.
  void HoldOrders(const Member& member);
  // Returns the members that were lost by a time-out since the last call.
  std::vector<const Member*> TakeTimedOut() { return std::exchange(timed_out_, {}); }
  // Returns what the user is to be told since the last call.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }
  // The job is being stopped, so from now on no host is awaited beyond the heartbeat time-out.
  void StopAwaitingHosts();

  // Returns null if no member has that id.
  const Member* Find(const std::string& agent_id) const;
  // Returns the latest member on the launcher's host of that rank, which must exist.
  const Member& LatestOnHost(int node_rank) const;
  const std::deque<Member>& members() const { return members_; }
  // Returns SummarizeHosts() of all members. That takes time only after one has been added.
  const std::string& HostList() const;
  int available() const { return counts_.available; }
  int64_t available_slots() const { return counts_.available_slots; }
  // The number of expected hosts, other than spares, that have neither registered nor failed.
  int awaited() const { return counts_.awaited; }
  // These two count the members that may yet become available: by coming or coming back, and by
  // passing their health check.
  int pending() const { return counts_.pending; }
  int unfit() const { return counts_.unfit; }
  bool all_left() const { return counts_.left > 0 && counts_.left == std::ssize(members_); }

  // How long an acknowledged report lets the agent run tasks: `window_s` in agent.proto.
  absl::Duration LeaseDuration(const Member& member) const;
  // How often the agent is to report.
  absl::Duration HeartbeatInterval(const Member& member) const;
  // Whether the member's heartbeats are missing, though it is not lost yet.
  bool IsOverdue(const Member& member) const;
  // Returns when a member that is overdue will be lost, unless it is heard.
  absl::Time LostAt(const Member& member) const;

  void CheckInvariants() const;

 private:
  struct Counts {
    // Counts the member, or with a `sign` of -1 takes it out again.
    void Add(const Member& member, int sign);
    bool operator==(const Counts&) const = default;

    int available = 0;
    int64_t available_slots = 0;
    int awaited = 0;
    int pending = 0;
    int unfit = 0;
    int left = 0;
  };

  Member& AddMember();
  // Applies change(record), keeps the counts in step, and saves the record.
  template <typename Change>
  void Update(const Member& member, Change change);
  // Changes between PRESENT and DISCONNECTED, which needs no write: a restart closes every stream.
  void SetConnected(const Member& member, bool connected);
  void Index(const Member& member);
  absl::Status CheckUnclaimed(const v1::Offer& offer) const;
  // Retires the lost member whose place a launcher's new agent takes, and returns it.
  absl::StatusOr<const Member*> Replace(const v1::RegisterRequest& request);
  void Readmit(const Member& member, const v1::Offer& offer, bool managed);
  // How long the member may be silent before it is lost, as its user has set it.
  absl::Duration SilenceTimeout(const Member& member) const;
  bool ServerSeemsCutOff() const;
  // Returns until when the member is awaited because of that, or absl::InfinitePast().
  absl::Time AwaitedUntil(const Member& member) const;
  void NoteRemoteWord();
  // Gives the member its whole time-out, from now.
  void RestartSilence(Member& member);
  void ArmHeartbeatTimer(Member& member);
  void OnSilence(Member& member);
  void Lose(const Member& member, v1::Event::HostLost::Cause cause, std::string error, bool dead);

  JobContext& context_;
  std::deque<Member> members_;
  absl::flat_hash_map<std::string, int> by_agent_id_;
  // For each claim, such as "worker:3" or "node rank 2", the members that have made it.
  absl::flat_hash_map<std::string, std::vector<int>> claims_;
  Counts counts_;
  // It is unset if a member's name has been set since HostList() was last called.
  mutable std::optional<std::string> host_list_;
  std::vector<const Member*> timed_out_;
  std::vector<std::string> notices_;

  // When a remote agent was last heard.
  absl::Time last_remote_word_ = context_.now();
  // Hosts are being awaited beyond the heartbeat time-out, and the user has been told.
  bool awaits_hosts_ = false;
  bool may_await_hosts_ = true;
};

}  // namespace muster
