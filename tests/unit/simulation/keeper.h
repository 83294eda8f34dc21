#pragma once

#include <deque>
#include <string>

#include "base/awake_timeout.h"
#include "client/keeper/keeper.pb.h"
#include "tests/unit/simulation/world.h"

namespace muster::sim {

// A keeper with one task, as keeper.proto describes it. A task with a rank adds 1 to a key, passes
// a barrier, and exits. Any other runs until it is stopped. Times are on the host's own clock.
class Keeper {
 public:
  Keeper(World& world, std::string job_id, int attempt, v1::Assignment assignment)
      : world_(world),
        job_id_(std::move(job_id)),
        attempt_(attempt),
        assignment_(std::move(assignment)) {}
  ~Keeper() { world_.Drop(call_); }

  void Obey(const KeeperOrder& order, absl::Time now);
  void AgentGone(absl::Time now);
  void Tick(absl::Time now, bool network_works);

  bool ended() const { return state_.phase() == v1::TaskState::ENDED; }
  // Whether a process of init or of the command exists, and is not frozen.
  bool runs() const { return live() && !frozen_; }

  // The agent has yet to read these.
  std::deque<KeeperReport> reports;

 private:
  bool live() const {
    return state_.phase() > v1::TaskState::PENDING && state_.phase() < v1::TaskState::FINALIZING;
  }
  void Stop(absl::Time now);
  void Enter(v1::TaskState::Phase phase);
  void Exit(int code, bool induced);
  void Work();

  World& world_;
  const std::string job_id_;
  const int attempt_;
  const v1::Assignment assignment_;

  v1::Assignment::Want want_ = v1::Assignment::RESERVE;
  absl::Time lease_until_ = absl::InfiniteFuture();
  AwakeTimeout without_lease_;
  bool lease_expired_ = false;
  bool frozen_ = false;
  bool agent_gone_ = false;
  absl::Time stopped_at_ = absl::InfiniteFuture();
  // The task takes this long to stop.
  const absl::Duration stop_delay_ = kGrace * world_.Between(0, 1);
  v1::TaskState state_;

  CallId call_ = 0;
  bool added_ = false;
  bool passed_ = false;
};

}  // namespace muster::sim
