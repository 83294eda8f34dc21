#include "tests/unit/simulation/host.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "proto/liveness.h"
#include "proto/tasks.h"

namespace muster::sim {

Host::Host(World& world, int number, int slots) : world_(world), number_(number) {
  for (int i = 0; i <= slots; ++i) ports_.push_back(7000 + i);
  v1::RegisterRequest request = world.job;
  request.set_agent_id(absl::StrCat("agent", number));
  request.set_health_timeout_s(1);
  // Some agents follow the protocol of 0.1.0, which has no witnesses.
  if (world.scenario > Scenario::kPartitions || world.Chance(0.9)) {
    request.mutable_witness()->set_port(kWitnessPort);
    request.mutable_witness()->set_key(absl::StrCat("key", number));
  }
  v1::Offer& offer = *request.mutable_offer();
  offer.set_name(absl::StrCat("n", number));
  if (world.embedded) offer.set_node_rank(number);
  for (int i = 0; i < slots; ++i) offer.add_slots()->set_port(ports_[i]);
  offer.set_master_port(ports_.back());
  if (world.job.shape().roles(0).resources().devices() > 0) {
    *offer.mutable_inventory() = Inventory(/*with_rival=*/false);
    if (world.Chance(0.5)) rival_gpu_ = absl::StrCat(world.Between(0, slots));
  }
  agent_.emplace(world.plan, std::move(request), "server:1", now());
}

// The host has one GPU more than it has slots, unless the job can wait for the rival's.
v1::Inventory Host::Inventory(bool with_rival) const {
  v1::Inventory inventory;
  const size_t count = ports_.size() - (world_.job.policy().wait_free_s() > 0 ? 1 : 0);
  for (size_t i = 0; i < count; ++i) {
    v1::Device& device = *inventory.add_devices();
    device.set_type("gpu");
    device.set_id(absl::StrCat(i));
    if (with_rival && device.id() == rival_gpu_) device.set_busy("held by another Muster job");
  }
  return inventory;
}

bool Host::gone() const {
  return !agent_ && std::ranges::all_of(keepers_, [](auto& slot) { return slot.second.ended(); });
}

void Host::KillAgent() {
  if (agent_ && !suspended()) EndAgent(/*report_dead=*/true);
}

void Host::SignalAgent(int signal) {
  if (!agent_runs()) return;
  told_to_stop_ |= !has_verdict_;
  AgentForEvent().SignalReceived(signal);
  ApplyEffects();
}

void Host::PauseAgent(absl::Duration duration) {
  if (!suspended()) paused_until_ = std::max(paused_until_, world_.now() + duration);
}

void Host::PauseAll(absl::Duration duration) {
  PauseAgent(duration);
  if (!suspended()) keepers_paused_until_ = world_.now() + duration;
}

// A keeper learns of a suspension only from its agent, so the agent must be there to tell it.
void Host::Suspend(absl::Duration duration) {
  if (!agent_runs()) return;
  suspended_at_ = world_.now();
  suspended_until_ = world_.now() + duration;
}

void Host::KillKeeper() {
  if (!agent_runs() || keepers_.empty()) return;
  const int slot = keepers_.begin()->first;
  keepers_.erase(slot);
  AgentForEvent().KeeperLost(slot, "its keeper was killed", "");
  ApplyEffects();
}

void Host::BreakStream() {
  if (!stream_) return;
  stream_->broken = true;
  // A host that is cut off cannot even close its connection, so the server still sees it open.
  if (can_send() && !suspended()) world_.Drop(stream_->call);
}

void Host::ReportToServer(bool agent_dead) {
  v1::ReportHostRequest request;
  request.set_job(world_.job.job());
  request.set_node_rank(number_);
  request.set_error("the connection has closed");
  request.set_agent_dead(agent_dead);
  reported_lost_ = true;
  world_.server.core().Handle({.id = world_.server.NewCall()}, request);
}

void Host::EndAgent(bool report_dead) {
  BreakStream();
  stream_.reset();
  agent_.reset();
  for (auto& [slot, keeper] : keepers_) keeper.AgentGone(now());
  death_unreported_ = report_dead && world_.embedded;
}

void Host::Tick() {
  if (suspended()) {
    if (world_.now() < suspended_until_) return;
    const absl::Duration duration = world_.now() - *suspended_at_;
    suspended_at_.reset();
    time_suspended_ += duration;
    AgentForEvent().HostWasSuspended(duration * clock_rate_);
    ApplyEffects();
  }
  if (world_.now() >= keepers_paused_until_) {
    for (auto& [slot, keeper] : keepers_) keeper.Tick(now(), can_send() && can_receive());
  }
  if (agent_runs()) RunAgent();
  if (stream_) WriteStream();
  if (death_unreported_ && can_send() && world_.server_runs() && !Delayed()) {
    death_unreported_ = false;
    ReportToServer(/*agent_dead=*/true);
  }
  if (agent_) agent_->CheckInvariants();
}

AgentCore& Host::AgentForEvent() {
  agent_->SetTime(now());
  effects_due_ = true;
  return *agent_;
}

void Host::RunAgent() {
  if (world_.now() >= open_stream_at_) {
    open_stream_at_ = absl::InfiniteFuture();
    stream_ = ControlStream();
    AgentForEvent().StreamOpened(Network::HostAddress(number_), "10.0.1.1");
  }
  ReadKeepers();
  WatchGpus();
  AnswerHealthCheck();
  if (stream_ && stream_->write_blocked && stream_->reports.empty()) {
    stream_->write_blocked = false;
    AgentForEvent().ReportWritten();
  }
  if (stream_ && stream_->redialed) {
    stream_.reset();
    AgentForEvent().StreamEnded(absl::UnavailableError("Socket closed"));
  }
  if (stream_ && stream_->in.Flows(world_.now(), can_receive())) ReadStream();
  for (const Datagram& datagram : world_.network.Receive(number_)) {
    AgentForEvent().DatagramReceived(datagram);
  }
  if (tries_server_port_ && world_.server.up() && can_send() && can_receive()) {
    AgentForEvent().ServerPortReached();
  }
  tries_server_port_ = false;
  if (!uploads_.empty() && world_.server_runs() && can_send() && can_receive() && !Delayed()) {
    AgentForEvent().StreamStored(uploads_.front().attempt, uploads_.front().task, 0);
    uploads_.pop_front();
  }
  // Like the real shell, this one wakes the core only for an event or at its deadline.
  effects_due_ |= now() >= agent_->NextDeadline();
  ApplyEffects();
}

void Host::ReadKeepers() {
  for (auto& [slot, keeper] : keepers_) {
    for (; !keeper.reports.empty(); keeper.reports.pop_front()) {
      AgentForEvent().KeeperReported(slot, keeper.reports.front());
    }
  }
  std::erase_if(keepers_, [](auto& slot) { return slot.second.ended(); });
}

void Host::ReadStream() {
  std::optional<absl::Status> end;
  for (; !stream_->replies.empty(); stream_->replies.pop_front()) {
    if (Delayed()) return;
    const Reply& reply = stream_->replies.front();
    if (v1::AgentOrder order; reply.message && order.ParseFromString(*reply.message)) {
      CheckOrder(order);
      if (world_.sabotage == Sabotage::kWitnessesGoOnAnswering && order.has_wanted()) {
        PretendToDismiss(*order.mutable_wanted());
      }
      AgentForEvent().OrderReceived(std::move(order));
    }
    if (world_.IsOpen(reply.call)) world_.server.core().Drained(reply.call);
    if (reply.last) end = reply.status;
  }
  if (end) {
    world_.Check(end->ok() || absl::IsUnavailable(*end) || reported_lost_,
                 "an agent was refused: " + end->ToString());
  } else if (!world_.server.up()) {
    end = absl::UnavailableError(std::strerror(ECONNREFUSED));
  } else if (stream_->broken || (stream_->call != 0 && !world_.IsOpen(stream_->call))) {
    end = absl::UnavailableError(std::strerror(ECONNRESET));
  } else {
    return;
  }
  stream_.reset();
  AgentForEvent().StreamEnded(*end);
}

void Host::PretendToDismiss(v1::Wanted& wanted) {
  v1::WitnessReport& report = *stream_->reports.emplace_back().mutable_witnesses();
  report.set_attempt(wanted.attempt());
  report.mutable_dismissed()->Swap(wanted.mutable_witnesses()->mutable_dismiss());
}

void Host::WriteStream() {
  if (!stream_->out.Flows(world_.now(), can_send())) return;
  if (!world_.server_runs() || stream_->broken) return;
  for (; !stream_->reports.empty() && !Delayed(); stream_->reports.pop_front()) {
    if (stream_->call == 0) {
      stream_->call = world_.Open([this](const Reply& reply) {
        if (stream_ && stream_->call == reply.call) stream_->replies.push_back(reply);
      });
    } else if (world_.faults && world_.Chance(0.02)) {
      BreakStream();
    }
    if (!world_.IsOpen(stream_->call)) return;
    last_heard_at_ = world_.now();
    world_.server.core().Handle({.id = stream_->call}, stream_->reports.front());
  }
}

void Host::ApplyEffects() {
  if (!effects_due_) return;
  while (effects_due_) {
    const AgentEffects effects = AgentForEvent().TakeEffects();
    effects_due_ = false;
    Apply(effects);
  }
  if (!agent_->finished()) {
    world_.Check(agent_->NextDeadline() > now(), "an agent never spins");
    return;
  }
  const absl::StatusOr<v1::Verdict> result = agent_->Result();
  const bool succeeded = result.ok() && result->exit_code() == 0;
  world_.Check(keepers_.empty(), "an agent outlives its tasks");
  world_.Check(!succeeded || !told_to_stop_, "an agent that was told to stop never succeeds");
  world_.Check(succeeded || !world_.mild,
               "an agent outlasts faults below the time-outs: " +
                   (result.ok() ? result->summary() : result.status().ToString()));
  EndAgent(/*report_dead=*/!result.ok() || result->cause() == v1::Verdict::SERVER_LOST);
}

void Host::Apply(const AgentEffects& effects) {
  if (effects.renew_ports) {
    if (world_.Chance(0.7)) {
      for (int& port : ports_) port += 10;
    }
    AgentForEvent().PortsRenewed(ports_);
  }
  if (effects.check_health != 0) health_check_ = effects.check_health;
  if (effects.lock_devices) {
    // The real shell answers a proposal only once nvidia-smi has.
    surveying_for_ = agent_->wanted().proposal();
    if (surveying_for_ == 0) LockDevices();
  }
  for (const SlotOrder& order : effects.orders) {
    CheckLease(order.order);
    if (order.start) StartTask(*order.start);
    if (keepers_.contains(order.slot)) keepers_.at(order.slot).Obey(order.order, now());
  }
  world_.Check(effects.overdue_keepers.empty(), "a keeper that obeys is never given up");
  if (effects.kill_orphans) AgentForEvent().OrphansKilled("");
  for (const int slot : effects.end_output) {
    const int streams = world_.Between(0, 2);
    uploads_.insert(uploads_.end(), streams, {started_attempt_, tasks_[slot]});
    AgentForEvent().OutputEnded(slot, streams);
  }
  for (const Datagram& datagram : effects.datagrams) world_.network.Send(number_, datagram);
  tries_server_port_ |= effects.try_server_port;
  if (effects.redial && stream_) stream_->redialed = true;
  if (effects.cancel_stream || effects.redial) BreakStream();
  if (effects.reconnect) open_stream_at_ = world_.now() + kTick * world_.Between(1, 2);
  if (effects.report) {
    stream_->reports.push_back(*effects.report);
    // A stream that is backed up takes no more until it has moved.
    if (stream_->reports.size() < 4) {
      AgentForEvent().ReportWritten();
    } else {
      stream_->write_blocked = true;
    }
  }
}

void Host::WatchGpus() {
  if (surveying_for_ != 0 && !Delayed()) {
    if (surveying_for_ == agent_->wanted().proposal()) LockDevices();
    surveying_for_ = 0;
  }
  if (!rival_gpu_.empty() && world_.Chance(0.01)) {
    rival_gpu_.clear();
    AgentForEvent().InventoryChanged(Inventory(/*with_rival=*/false));
  }
}

void Host::AnswerHealthCheck() {
  if (health_check_ == 0 || Delayed()) return;
  v1::Health health;
  health.set_check(health_check_);
  health_check_ = 0;
  if (world_.faults && !world_.mild && world_.Chance(0.1)) {
    health.set_fault("a disk is full");
    health.set_unfit(world_.Chance(0.5));
  }
  AgentForEvent().HealthChecked(std::move(health));
}

void Host::LockDevices() {
  std::set<std::string> wanted;
  for (const v1::Assignment& assignment : agent_->wanted().placement().assignments()) {
    wanted.insert(assignment.devices().begin(), assignment.devices().end());
  }
  if (wanted.contains(rival_gpu_)) {
    std::erase_if(locked_gpus_, [&](const std::string& gpu) { return !wanted.contains(gpu); });
    const v1::Inventory inventory = Inventory(/*with_rival=*/true);
    AgentForEvent().DevicesLocked(&inventory);
  } else {
    locked_gpus_ = wanted;
    AgentForEvent().DevicesLocked(nullptr);
  }
}

void Host::StartTask(const v1::Assignment& assignment) {
  const int slot = assignment.slot();
  world_.Check(!keepers_.contains(slot), "a slot gets a task only when it is free");
  for (const std::string& gpu : assignment.devices()) {
    world_.Check(locked_gpus_.contains(gpu), "a task starts only on GPUs that its agent holds");
  }
  started_attempt_ = agent_->wanted().attempt();
  tasks_[slot] = assignment.task();
  keepers_.try_emplace(slot, world_, agent_->job().job_id(), started_attempt_, assignment);
}

// This is the agent's promise in RegisterRequest.window_s, measured on the server's clock.
void Host::CheckLease(const KeeperOrder& order) {
  if (!order.has_lease_until_ns()) return;
  const absl::Duration left = (absl::FromUnixNanos(order.lease_until_ns()) - now()) / clock_rate_;
  const absl::Duration longest = absl::Seconds(agent_->job().window_s()) + kGrace + kFenceMargin;
  world_.Check(has_verdict_ || world_.now() + left <= last_heard_at_ + longest,
               "a lease ends within a window and a grace of the last report that the server heard");
}

void Host::CheckOrder(const v1::AgentOrder& order) {
  if (order.has_verdict() || order.registered().has_verdict()) {
    const v1::Verdict& verdict =
        order.has_verdict() ? order.verdict() : order.registered().verdict();
    has_verdict_ = true;
    if (!world_.verdict) world_.verdict = verdict;
    world_.Check(world_.verdict->SerializeAsString() == verdict.SerializeAsString(),
                 "one verdict a job");
  }
  if (!order.has_wanted()) return;
  const v1::Wanted& wanted = order.wanted();
  world_.Check(wanted.attempt() >= wanted_attempt_, "attempts never go back");
  if (wanted.placement().assignments().empty() || wanted.proposal() != 0) return;
  wanted_attempt_ = wanted.attempt();
  for (const auto& [slot, keeper] : keepers_) {
    world_.Check(wanted.attempt() == started_attempt_ || !keeper.runs(),
                 "the server assigns a slot only when nothing runs there");
  }
  World::AttemptSeen& seen = world_.attempts[wanted.attempt()];
  if (wanted.has_spec()) {
    if (seen.spec.empty()) seen.spec = wanted.spec().SerializeAsString();
    world_.Check(seen.spec == wanted.spec().SerializeAsString(), "one spec an attempt");
  }
  for (const v1::Assignment& assignment : wanted.placement().assignments()) {
    const std::string runner = absl::StrCat(number_, "/", assignment.slot());
    world_.Check(seen.runners.emplace(TaskName(assignment.task()), runner).first->second == runner,
                 "one slot a task");
    if (assignment.has_rank()) seen.workers = assignment.role_size();
  }
}

}  // namespace muster::sim
