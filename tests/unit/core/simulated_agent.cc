#include "proto/tasks.h"
#include "tests/unit/core/simulation.h"

namespace muster::sim {
namespace {

bool IsRunning(const v1::TaskState& state) {
  return state.phase() > v1::TaskState::PENDING && state.phase() < v1::TaskState::ENDED;
}

}  // namespace

Agent::Agent(World& world, int number, int slots)
    : world_(world), request_(world.job), lease_(world.server.now() + absl::Seconds(60)) {
  request_.set_agent_id(absl::StrCat("agent", number));
  request_.mutable_offer()->set_name(absl::StrCat("n", number));
  request_.mutable_offer()->set_host(absl::StrCat("10.0.0.", number + 1));
  for (int i = 0; i < slots; ++i) request_.mutable_offer()->add_slots()->set_port(7000 + i);
}

bool Agent::gone() const {
  return dead_ && std::none_of(tasks_.begin(), tasks_.end(),
                               [](const auto& slot) { return IsRunning(slot.second.state); });
}

void Agent::Kill() {
  dead_ = true;
  // A host that is cut off cannot even close its connection.
  if (!cut_off()) world_.Drop(stream_);
}

void Agent::Tick() {
  const absl::Time now = world_.server.now();
  for (auto& [slot, task] : tasks_) TickTask(task);
  if (dead_ || now < paused_until_) return;
  if (now > lease_) return Kill();
  if (cut_off()) return;
  for (; !inbox_.empty() && !dead_ && !(world_.faults && world_.Chance(0.3)); inbox_.pop_front()) {
    const Reply& reply = inbox_.front();
    world_.Check(reply.status.ok(), "an agent was refused: " + reply.status.ToString());
    v1::AgentOrder order;
    if (reply.message && order.ParseFromString(*reply.message)) Obey(order);
    if (world_.IsOpen(reply.call)) world_.server.core().Drained(reply.call);
  }
  if (!dead_ && inbox_.empty() && world_.server.up()) Report();
}

void Agent::Report() {
  const absl::Time now = world_.server.now();
  v1::AgentReport report;
  const bool fresh = !world_.IsOpen(stream_);
  if (fresh) {
    stream_ = world_.Open([this](const Reply& reply) { inbox_.push_back(reply); });
    *report.mutable_register_() = request_;
  }
  report.set_attempt(attempt_);
  for (auto& [slot, task] : tasks_) {
    if (!std::exchange(task.changed, false) && !fresh) continue;
    v1::SlotReport& state = *report.add_slots();
    state.set_slot(slot);
    *state.mutable_state() = task.state;
  }
  if (!fresh && report.slots().empty() && now < next_beat_) return;
  next_beat_ = now + absl::Milliseconds(500);
  // The time of sending serves as the serial.
  report.set_serial(absl::ToUnixMillis(now));
  if (!fresh && world_.faults && world_.Chance(0.02)) return world_.Drop(stream_);
  world_.server.core().Handle({.id = stream_}, report);
}

void Agent::Obey(const v1::AgentOrder& order) {
  if (order.has_registered()) request_.set_job(order.registered().job_id());
  if (order.acknowledged() != 0) lease_ = absl::FromUnixMillis(order.acknowledged()) + kWindow;
  if (order.has_wanted()) Want(order.wanted());
  if (!order.has_verdict()) return;
  if (!world_.verdict) world_.verdict = order.verdict();
  world_.Check(world_.verdict->SerializeAsString() == order.verdict().SerializeAsString(),
               "one verdict a job");
  dead_ = true;
}

void Agent::Want(const v1::Wanted& wanted) {
  world_.Check(wanted.attempt() >= attempt_, "attempts never go back");
  if (wanted.placement().assignments().empty()) return;
  if (wanted.attempt() > attempt_) {
    for (const auto& [slot, task] : tasks_) {
      world_.Check(!IsRunning(task.state), "a slot gets a task only when it is free");
    }
    tasks_.clear();
    attempt_ = wanted.attempt();
  }
  World::AttemptSeen& seen = world_.attempts[attempt_];
  if (wanted.has_spec()) {
    if (seen.spec.empty()) seen.spec = wanted.spec().SerializeAsString();
    world_.Check(seen.spec == wanted.spec().SerializeAsString(), "one spec an attempt");
  }
  for (const v1::Assignment& assignment : wanted.placement().assignments()) {
    const std::string runner = absl::StrCat(request_.agent_id(), "/", assignment.slot());
    world_.Check(seen.runners.emplace(TaskName(assignment.task()), runner).first->second == runner,
                 "one slot a task");
    if (assignment.has_rank()) seen.workers = assignment.role_size();
    v1::Assignment& held = tasks_[assignment.slot()].assignment;
    const v1::Assignment::Want want = std::max(held.want(), assignment.want());
    held = assignment;
    held.set_want(want);
  }
}

void Agent::End(Task& task, int code, bool induced) {
  if (IsRunning(task.state)) --world_.attempts[attempt_].running;
  if (task.state.phase() == v1::TaskState::RUNNING) {
    task.state.mutable_exit()->set_code(code);
    task.state.mutable_exit()->set_induced(induced);
    if (code == 1) task.state.mutable_exit()->set_stderr_tail("Connection closed by peer");
  }
  task.state.set_phase(v1::TaskState::ENDED);
  task.changed = true;
  world_.Drop(task.call);
}

void Agent::TickTask(Task& task) {
  const absl::Time now = world_.server.now();
  const v1::TaskState::Phase phase = task.state.phase();
  if (phase == v1::TaskState::ENDED) return;
  if (task.assignment.want() >= v1::Assignment::STOP || dead_ || now >= lease_) {
    task.stop_at = std::min(task.stop_at, now + kGrace * world_.Between(0, 1));
  }
  if (task.stop_at != absl::InfiniteFuture()) {
    if (now >= task.stop_at || phase == v1::TaskState::PENDING) End(task, 143, true);
    return;
  }
  if (phase == v1::TaskState::PENDING) {
    for (const auto& [attempt, seen] : world_.attempts) {
      world_.Check(attempt == attempt_ || seen.running == 0, "never two live attempts");
    }
    ++world_.attempts[attempt_].running;
    task.state.set_phase(v1::TaskState::READY);
    task.changed = true;
  } else if (phase == v1::TaskState::READY && task.assignment.want() == v1::Assignment::RUN) {
    task.state.set_phase(v1::TaskState::RUNNING);
    task.changed = true;
  } else if (phase == v1::TaskState::RUNNING) {
    if (world_.faults && world_.Chance(0.002)) return End(task, world_.Between(1, 2), false);
    if (task.assignment.has_rank() && !cut_off()) Work(task);
  }
}

void Agent::Work(Task& task) {
  const std::string name = TaskName(task.assignment.task());
  World::AttemptSeen& seen = world_.attempts[attempt_];
  const auto address = [&](auto request) {
    request.set_job(request_.job());
    request.set_attempt(attempt_);
    request.set_request_id(name);
    return request;
  };
  if (!task.added) {
    v1::BroadcastRequest request = address(v1::BroadcastRequest());
    v1::Change& change = *request.add_changes();
    change.set_key("count");
    change.set_op(v1::Change::ADD);
    change.set_amount(1);
    seen.adders.insert(name);
    world_.Retry(task.call, request, [this, &task, &seen](const Reply& reply) {
      v1::BroadcastResponse response;
      if (!reply.status.ok() || !response.ParseFromString(reply.message.value_or(""))) {
        return End(task, 1, false);
      }
      const int64_t sum = response.outcomes(0).sum();
      world_.Check(seen.sums.insert(sum).second, "nothing acknowledged is lost");
      world_.Check(sum <= static_cast<int64_t>(seen.adders.size()), "nothing is applied twice");
      task.added = true;
    });
  } else if (!task.passed) {
    v1::BarrierRequest request = address(v1::BarrierRequest());
    *request.mutable_task() = task.assignment.task();
    seen.at_barrier.insert(name);
    world_.Retry(task.call, request, [this, &task, &seen](const Reply& reply) {
      if (!reply.status.ok()) return End(task, 1, false);
      world_.Check(static_cast<int>(seen.at_barrier.size()) == seen.workers,
                   "a barrier waits for all");
      task.passed = true;
    });
  } else if (world_.Chance(0.03)) {
    End(task, 0, false);
  }
}

}  // namespace muster::sim
