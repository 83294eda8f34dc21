#include "tests/unit/core/simulation.h"

#include <algorithm>

namespace muster::sim {

CallId World::Open(std::function<void(const Reply&)> receiver) {
  const CallId call = server.NewCall();
  calls[call] = std::move(receiver);
  return call;
}

void World::Drop(CallId call) {
  if (calls.erase(call) > 0) server.core().Cancel(call);
}

namespace {

constexpr absl::Duration kFaultsLast = absl::Seconds(30);
constexpr absl::Duration kTimeToEnd = absl::Minutes(5);

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : world_(seed), slots_(world_.Between(1, 2)) {
    const int nodes = world_.Between(1, 4);
    v1::RegisterRequest& job = world_.job;
    job.set_job("j");
    job.set_run_id("run");
    job.set_wants_spec(true);
    job.set_has_init(world_.Chance(0.5));
    job.set_window_s(absl::ToDoubleSeconds(kWindow));
    v1::Policy& policy = *job.mutable_policy();
    policy.set_max_restarts(world_.Between(0, 2) * 3);
    policy.set_grace_s(absl::ToDoubleSeconds(kGrace));
    policy.set_heartbeat_timeout_s(3);
    policy.set_register_timeout_s(20);
    policy.set_settle_s(1);
    v1::Role& workers = *job.mutable_shape()->add_roles();
    workers.set_name("worker");
    if (world_.Chance(0.3)) {
      job.mutable_shape()->set_min_nodes(world_.Between(1, nodes));
      job.mutable_shape()->set_max_nodes(nodes + 1);
    } else if (nodes * slots_ > 1 && world_.Chance(0.5)) {
      workers.set_count(nodes * slots_ - 1);
      v1::Role& other = *job.mutable_shape()->add_roles();
      other.set_name("other");
      other.set_count(1);
      other.set_kind(world_.Chance(0.5) ? v1::Role::SERVICE : v1::Role::SIDECAR);
    } else {
      workers.set_count(nodes * slots_);
    }
    for (int i = nodes + world_.Between(0, 1); i > 0; --i) AddAgent();
  }

  Outcome Run() {
    const absl::Time calm = world_.server.now() + kFaultsLast;
    while (world_.violation.empty() && !(Ended() && AllGone())) {
      world_.server.SetTime(world_.server.now() + kTick);
      world_.faults = world_.server.now() < calm && !world_.verdict;
      if (world_.faults) InjectFault();
      if (!world_.server.up() && (!world_.faults || world_.Chance(0.1))) world_.server.Start();
      for (Agent& agent : agents_) agent.Tick();
      if (stop_wanted_ && !stop_heard_) RequestStop();
      Deliver();
      world_.Check(world_.server.now() < calm + kTimeToEnd, "every job ends once faults stop");
    }
    if (!world_.violation.empty()) {
      return {.violation =
                  world_.violation + "\n" + Status(false).value_or(v1::JobStatus()).DebugString()};
    }
    const v1::Verdict verdict = CheckEnd();
    return {world_.violation, verdict};
  }

 private:
  void AddAgent() { agents_.emplace_back(world_, static_cast<int>(agents_.size()), slots_); }

  std::optional<v1::JobStatus> Status(bool brief = true) {
    if (!world_.server.up()) return std::nullopt;
    const absl::StatusOr<std::string> id = world_.server.core().Resolve({}, "j");
    return id.ok() ? world_.server.core().Status(*id, brief) : std::nullopt;
  }

  bool AllGone() const {
    return std::all_of(agents_.begin(), agents_.end(), std::mem_fn(&Agent::gone));
  }

  bool Ended() {
    if (!AllGone() || !world_.server.up() || world_.server.has_uncommitted()) return false;
    const std::optional<v1::JobStatus> status = Status();
    return !status || status->has_verdict();
  }

  void InjectFault() {
    Agent& agent = agents_[world_.Between(0, static_cast<int>(agents_.size()) - 1)];
    const absl::Duration duration = kTick * world_.Between(1, 90);
    if (world_.Chance(0.004)) agent.Kill();
    if (world_.Chance(0.008)) agent.Pause(duration);
    if (world_.Chance(0.008)) agent.CutOff(duration);
    if (world_.Chance(0.01)) disk_stalled_until_ = world_.server.now() + duration / 3;
    if (world_.Chance(0.01)) AddAgent();
    if (world_.Chance(0.001)) stop_wanted_ = true;
    if (!world_.server.up()) return;
    if (world_.Chance(0.03)) agent.Reconnect();
    if (world_.Chance(0.02)) CrashServer();
  }

  void CrashServer() {
    if (world_.server.has_uncommitted() && world_.Chance(0.5)) world_.server.Commit(false);
    world_.server.Crash();
    world_.calls.clear();
  }

  void RequestStop() {
    if (!world_.IsOpen(stop_call_)) {
      const std::optional<v1::JobStatus> status = Status();
      live_when_stopped_ = status && !status->has_verdict();
    }
    world_.Retry(stop_call_, v1::StopJobRequest(),
                 [this](const Reply& reply) { stop_heard_ = reply.status.ok(); });
  }

  void Deliver() {
    if (!world_.server.up()) return;
    while (world_.server.has_uncommitted() && world_.server.now() >= disk_stalled_until_ &&
           !(world_.faults && world_.Chance(0.3))) {
      world_.server.Commit();
    }
    for (const Reply& reply : world_.server.TakeEffects().replies) {
      world_.Check(ended_calls_.count(reply.call) == 0, "no reply follows a call's last");
      if (reply.last) ended_calls_.insert(reply.call);
      const auto call = world_.calls.find(reply.call);
      if (call == world_.calls.end()) continue;
      const auto receiver = call->second;
      if (reply.last) world_.calls.erase(call);
      receiver(reply);
    }
  }

  // On a restarted server, so that only what is on disk counts.
  v1::Verdict CheckEnd() {
    CrashServer();
    world_.server.Start();
    const std::optional<v1::JobStatus> status = Status();
    if (!status) {
      world_.Check(world_.attempts.empty(), "a job that ran is remembered");
      return {};
    }
    const v1::Verdict& verdict = status->verdict();
    world_.Check(!world_.verdict || world_.verdict->summary() == verdict.summary(),
                 "the verdict is remembered");
    world_.Check(status->restarts() <= status->policy().max_restarts(), "restarts are bounded");
    if (verdict.result() != v1::Verdict::SUCCEEDED) return verdict;
    world_.Check(!(stop_heard_ && live_when_stopped_),
                 "a job that was told to stop never succeeds");
    v1::WaitRequest request;
    request.add_keys("count");
    world_.server.core().Handle({.id = world_.server.NewCall()}, request);
    v1::WaitResponse count;
    count.ParseFromString(world_.server.TakeEffects().replies.at(0).message.value_or(""));
    world_.Check(count.values_size() == 1 &&
                     count.values(0) == absl::StrCat(world_.attempts[verdict.attempt()].workers),
                 "each worker of a job that succeeded is counted once");
    return verdict;
  }

  World world_;
  const int slots_;
  std::deque<Agent> agents_;
  absl::Time disk_stalled_until_;
  std::set<CallId> ended_calls_;
  bool stop_wanted_ = false;
  bool stop_heard_ = false;
  bool live_when_stopped_ = false;
  CallId stop_call_ = 0;
};

}  // namespace

Outcome Simulate(uint64_t seed) { return Simulation(seed).Run(); }

}  // namespace muster::sim
