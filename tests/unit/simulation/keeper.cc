#include "tests/unit/simulation/keeper.h"

#include <algorithm>

#include "proto/tasks.h"

namespace muster::sim {

void Keeper::Obey(const KeeperOrder& order, absl::Time now) {
  if (order.has_lease_until_ns()) {
    lease_until_ = absl::FromUnixNanos(order.lease_until_ns());
    without_lease_.Start(now, absl::Seconds(order.stop_after_s()));
  }
  want_ = std::max(want_, order.want());
  if (want_ >= v1::Assignment::STOP) Stop(now);
}

void Keeper::AgentGone(absl::Time now) {
  agent_gone_ = true;
  Stop(now);
}

void Keeper::Stop(absl::Time now) {
  want_ = std::max(want_, v1::Assignment::STOP);
  stopped_at_ = std::min(stopped_at_, now);
}

void Keeper::Tick(absl::Time now, bool network_works) {
  const v1::TaskState::Phase phase = state_.phase();
  if (phase >= v1::TaskState::FINALIZING) {
    if (!ended() && world_.Chance(0.7)) Enter(v1::TaskState::ENDED);
    return;
  }
  frozen_ = now >= lease_until_ && world_.sabotage != Sabotage::kKeepersDoNotFreeze;
  if ((frozen_ || want_ < v1::Assignment::STOP) && without_lease_.Expired(now)) {
    lease_expired_ = true;
    Stop(now);
  }
  if (frozen_) {
    world_.any_task_was_frozen = true;
    const bool hopeless = lease_expired_ || agent_gone_ || now >= stopped_at_ + kGrace;
    if (hopeless || want_ >= v1::Assignment::KILL) Exit(137, true);
    return;
  }

  if (want_ >= v1::Assignment::STOP) {
    if (want_ >= v1::Assignment::KILL || now >= stopped_at_ + stop_delay_ || !live()) {
      Exit(143, true);
    }
  } else if (phase == v1::TaskState::PENDING) {
    world_.newest_started_attempt = std::max(world_.newest_started_attempt, attempt_);
    Enter(v1::TaskState::READY);
  } else if (phase == v1::TaskState::READY) {
    if (want_ == v1::Assignment::RUN) Enter(v1::TaskState::RUNNING);
  } else if (world_.faults && world_.scenario == Scenario::kChaos && world_.Chance(0.002)) {
    Exit(world_.Between(1, 2), false);
  } else if (assignment_.has_rank() && network_works) {
    Work();
  }
  if (runs()) world_.Check(attempt_ == world_.newest_started_attempt, "never two live attempts");
}

void Keeper::Enter(v1::TaskState::Phase phase) {
  state_.set_phase(phase);
  KeeperReport& report = reports.emplace_back();
  *report.mutable_state() = state_;
  report.set_lease_expired(lease_expired_);
}

void Keeper::Exit(int code, bool induced) {
  if (state_.phase() == v1::TaskState::RUNNING) {
    state_.mutable_exit()->set_code(code);
    state_.mutable_exit()->set_induced(induced || want_ >= v1::Assignment::STOP);
    if (code == 1) state_.mutable_exit()->set_stderr_tail("Gloo says: Connection closed by peer");
  }
  Enter(world_.Chance(0.5) ? v1::TaskState::FINALIZING : v1::TaskState::ENDED);
  world_.Drop(call_);
}

void Keeper::Work() {
  const std::string name = TaskName(assignment_.task());
  World::AttemptSeen& seen = world_.attempts[attempt_];
  const auto address = [&](auto request) {
    request.set_job(job_id_);
    request.set_attempt(attempt_);
    request.set_request_id(name);
    return request;
  };
  if (!added_) {
    v1::BroadcastRequest request = address(v1::BroadcastRequest());
    v1::Change& change = *request.add_changes();
    change.set_key("count");
    change.set_op(v1::Change::ADD);
    change.set_amount(1);
    seen.adders.insert(name);
    world_.Retry(call_, request, [this, &seen](const Reply& reply) {
      v1::BroadcastResponse response;
      if (!reply.status.ok() || !response.ParseFromString(reply.message.value_or(""))) {
        Exit(1, false);
        return;
      }
      const int64_t sum = response.outcomes(0).sum();
      world_.Check(seen.sums.insert(sum).second, "nothing acknowledged is lost");
      world_.Check(sum <= static_cast<int64_t>(seen.adders.size()), "nothing is applied twice");
      added_ = true;
    });
  } else if (!passed_) {
    v1::BarrierRequest request = address(v1::BarrierRequest());
    *request.mutable_task() = assignment_.task();
    seen.at_barrier.insert(name);
    world_.Retry(call_, request, [this, &seen](const Reply& reply) {
      if (!reply.status.ok()) {
        Exit(1, false);
        return;
      }
      world_.Check(static_cast<int>(seen.at_barrier.size()) == seen.workers,
                   "a barrier waits for all");
      passed_ = true;
    });
  } else if (world_.now() >= world_.work_ends_at && world_.Chance(0.05)) {
    Exit(0, false);
  }
}

}  // namespace muster::sim
