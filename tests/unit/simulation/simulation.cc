#include "tests/unit/simulation/simulation.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <deque>

#include "tests/unit/simulation/host.h"

namespace muster::sim {
namespace {

constexpr absl::Duration kFaultsLast = absl::Seconds(30);
constexpr absl::Duration kTimeToEnd = absl::Minutes(5);
// Delays come in bursts of this length, with a longer calm after each. A burst and
// the heartbeats around it fit into the heartbeat time-out.
constexpr absl::Duration kBurst = absl::Seconds(1);
constexpr absl::Duration kBurstPeriod = absl::Seconds(3);
// In the scenarios with one fault at a time, tasks run by then, and a calm this long follows each.
constexpr absl::Duration kCalm = absl::Seconds(5);
constexpr char kLaunchedJobId[] = "0123456789ab";

class Simulation {
 public:
  Simulation(uint64_t seed, Scenario scenario, Sabotage sabotage)
      : world_(seed, scenario, sabotage), slots_(world_.Between(1, 2)) {
    const bool moves = scenario == Scenario::kPartitions || scenario == Scenario::kCutCable;
    const int nodes = world_.Between(scenario == Scenario::kServerCutOff ? 2 : 1, moves ? 5 : 4);
    ChooseJob(nodes, moves);
    for (int i = nodes + world_.Between(0, 1) + (moves ? 1 : 0); i > 0; --i) AddHost();
    if (world_.embedded) Launch(nodes);
    if (scenario == Scenario::kChaos || scenario == Scenario::kDelays) return;
    world_.work_ends_at = calm_at_;
    world_.network.firewall = scenario != Scenario::kCutCable && world_.Chance(0.15);
  }

  Outcome Run() {
    while (world_.violation.empty() && !Ended()) {
      world_.Tick();
      world_.faults = false;
      if (world_.now() < calm_at_ && !world_.verdict) InjectFaults();
      if (!world_.server.up() && !world_.embedded && (!world_.faults || world_.Chance(0.1))) {
        world_.server.Start();
      }
      for (Host& host : hosts_) host.Tick();
      if (stop_wanted_ && !stop_heard_) RequestStop();
      Deliver();
      world_.Check(world_.now() < take_over_by_ || world_.newest_started_attempt > 0,
                   "a spare takes over soon after the heartbeat time-out");
      world_.Check(world_.scenario != Scenario::kServerCutOff || !world_.any_task_was_frozen,
                   "tasks run on while the server is cut off");
      // A job that waits for resources also waits that long for a host that it loses meanwhile.
      const absl::Duration wait_free = absl::Seconds(world_.job.policy().wait_free_s());
      world_.Check(world_.now() < calm_at_ + kTimeToEnd + wait_free,
                   "every job ends once faults stop");
    }
    Outcome outcome = {.embedded_server = world_.embedded};
    if (world_.violation.empty()) outcome.verdict = CheckEnd();
    if (!world_.violation.empty()) {
      outcome.violation =
          world_.violation + "\n" + Status(false).value_or(v1::JobStatus()).DebugString();
    }
    return outcome;
  }

 private:
  // A job that `moves` has restarts, and needs all of its hosts.
  void ChooseJob(int nodes, bool moves) {
    v1::RegisterRequest& job = world_.job;
    job.set_job(world_.embedded ? kLaunchedJobId : "j");
    job.set_run_id("run");
    job.set_wants_spec(true);
    job.set_has_init(world_.Chance(0.5));
    job.set_window_s(absl::ToDoubleSeconds(kWindow));
    v1::Policy& policy = *job.mutable_policy();
    policy.set_max_restarts(world_.Between(moves ? 1 : 0, 2) * 3);
    policy.set_grace_s(absl::ToDoubleSeconds(kGrace));
    policy.set_heartbeat_timeout_s(absl::ToDoubleSeconds(kHeartbeatTimeout));
    policy.set_register_timeout_s(20);
    policy.set_settle_s(1);
    v1::Role& workers = *job.mutable_shape()->add_roles();
    workers.set_name("worker");
    if (world_.scenario == Scenario::kCutCable) {
      workers.set_count(nodes * slots_);
    } else if (world_.Chance(0.3)) {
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
    if (world_.Chance(0.3)) {
      job.mutable_shape()->mutable_roles(0)->mutable_resources()->set_devices(1);
      // A takeover has a deadline, which a wait for a GPU would miss.
      if (!moves && world_.Chance(0.5)) policy.set_wait_free_s(600);
    }

    AgentPlan& plan = world_.plan;
    *plan.mutable_shape() = job.shape();
    *plan.mutable_policy() = policy;
    plan.set_embedded_server(world_.embedded);
    plan.set_release_port(world_.Chance(0.3));
    if (world_.Chance(0.2)) plan.set_launch_delay_s(0.25);
    Program& program = *plan.add_programs();
    program.add_argv("train");
    if (world_.Chance(0.5)) program.set_finalizer("clean up");
  }

  void AddHost() { hosts_.emplace_back(world_, static_cast<int>(hosts_.size()), slots_); }
  int AnyNumber() { return world_.Between(0, static_cast<int>(hosts_.size()) - 1); }
  Host& AnyHost() { return hosts_[AnyNumber()]; }

  // Returns the server, and all hosts that are not in `hosts`.
  std::set<int> AllBut(const std::set<int>& hosts) const {
    std::set<int> others = {kServerNode};
    for (int i = 0; i < std::ssize(hosts_); ++i) {
      if (!hosts.contains(i)) others.insert(i);
    }
    return others;
  }

  // Does what `muster run` does. The hosts after the first `nodes` are spares.
  void Launch(int nodes) {
    v1::CreateJobRequest request;
    request.set_id(kLaunchedJobId);
    request.set_name("j");
    request.set_run_id(world_.job.run_id());
    *request.mutable_shape() = world_.job.shape();
    *request.mutable_policy() = world_.job.policy();
    for (int i = 0; i < std::ssize(hosts_); ++i) {
      v1::ExpectedHost& host = *request.add_hosts();
      host.set_name(absl::StrCat("n", i));
      host.set_slots(slots_);
      host.set_spare(i >= nodes);
    }
    const CallId call = world_.Open(
        [this](const Reply& reply) { world_.Check(reply.status.ok(), reply.status.message()); });
    world_.server.core().Handle({.id = call}, request);
    if (world_.scenario == Scenario::kChaos && world_.Chance(0.1)) AnyHost().KillAgent();
  }

  std::optional<v1::JobStatus> Status(bool brief = true) {
    if (!world_.server.up()) return std::nullopt;
    const auto job = world_.server.Status("j", brief);
    return job.ok() ? std::optional(*job) : std::nullopt;
  }

  bool Ended() {
    if (!std::ranges::all_of(hosts_, &Host::gone)) return false;
    if (!world_.server.up()) return world_.embedded;
    if (!world_.server_runs() || world_.server.has_uncommitted()) return false;
    const std::optional<v1::JobStatus> status = Status();
    return !status || status->has_verdict();
  }

  void InjectFaults() {
    const absl::Duration in_period = (world_.now() - began_at_) % kBurstPeriod;
    switch (world_.scenario) {
      case Scenario::kChaos:
        world_.faults = true;
        InjectFault();
        break;
      case Scenario::kPartitions:
        world_.faults = true;
        InjectPartition();
        break;
      case Scenario::kDelays:
        world_.faults = in_period < kBurst;
        if (world_.faults) InjectDelay(kBurst - in_period, /*often=*/5);
        break;
      default:
        if (world_.now() < next_fault_at_) break;
        next_fault_at_ = world_.now() + InjectOneFault() + kCalm + kTick * world_.Between(0, 10);
    }
  }

  // One direction may come back before the other, or never be cut.
  void CutBetween(const std::set<int>& some, const std::set<int>& others, absl::Duration duration) {
    const absl::Duration shorter = duration * std::min(world_.Between(0, 6), 4) / 4;
    const bool sending_first = world_.Chance(0.5);
    world_.network.Cut(some, others, sending_first ? shorter : duration);
    world_.network.Cut(others, some, sending_first ? duration : shorter);
  }

  std::set<int> AnyGroup() {
    std::set<int> group;
    for (int i = world_.Between(1, 3); i > 0; --i) group.insert(AnyNumber());
    return group;
  }

  void PauseJob(absl::Duration duration) {
    world_.server_paused_until = world_.now() + duration + kTick * world_.Between(-3, 3);
    for (Host& host : hosts_) host.PauseAll(duration + kTick * world_.Between(-3, 3));
  }

  // Returns how long the fault lasts.
  absl::Duration InjectOneFault() {
    const auto up_to = [this](absl::Duration longest) {
      return longest * std::min(world_.Between(1, 120), 100) / 100;
    };
    // Hosts need a part of the window to be heard again.
    absl::Duration duration = up_to(kWindow * 3 / 4);
    if (world_.scenario == Scenario::kCutCable) {
      const int host = Status(/*brief=*/false)->tasks(0).host_index();
      duration = kFaultsLast;
      world_.network.Cut({host}, AllBut({host}), duration);
      world_.network.Cut(AllBut({host}), {host}, duration);
      // The other tasks may take their grace, and here every message takes a tick.
      take_over_by_ = world_.now() + kHeartbeatTimeout + absl::Seconds(2) + kGrace + 10 * kTick;
    } else if (world_.scenario == Scenario::kShortOutages) {
      duration = up_to(kHeartbeatTimeout * 9 / 10);
      const std::set<int> group = AnyGroup();
      CutBetween(group, AllBut(group), duration);
    } else if (world_.scenario == Scenario::kServerCutOff) {
      std::set<int> hosts = AllBut({});
      hosts.erase(kServerNode);
      world_.network.Cut(hosts, {kServerNode}, duration);
      world_.network.Cut({kServerNode}, hosts, duration);
    } else if (world_.Chance(0.3)) {
      world_.server_paused_until = world_.now() + duration;
    } else {
      duration = up_to(3 * kWindow);
      PauseJob(duration);
    }
    return duration;
  }

  void InjectPartition() {
    const absl::Duration duration = kTick * world_.Between(20, 200);
    if (world_.Chance(0.012)) {
      const std::set<int> group = AnyGroup();
      std::set<int> others = AllBut(group);
      // The group may still reach some of the hosts that reach the server.
      if (world_.Chance(0.5)) {
        std::erase_if(others,
                      [this](int node) { return node != kServerNode && world_.Chance(0.7); });
      }
      CutBetween(group, others, duration);
    }
    if (world_.Chance(0.001)) AnyHost().PauseAgent(duration);
    if (world_.Chance(0.001)) AnyHost().PauseAll(duration);
    if (world_.Chance(0.001)) AnyHost().Suspend(duration);
    if (world_.Chance(0.001)) AnyHost().KillAgent();
    if (world_.Chance(0.001)) PauseJob(duration);
    if (world_.Chance(0.001)) world_.server_paused_until = world_.now() + duration;
    if (world_.Chance(0.003)) disk_stalled_until_ = world_.now() + duration / 3;
    if (world_.server.up() && !world_.embedded && world_.Chance(0.005)) CrashServer();
  }

  // These faults only hold things up, for `duration` at most.
  void InjectDelay(absl::Duration duration, int often) {
    Host& host = AnyHost();
    if (world_.Chance(0.008 * often)) host.PauseAgent(duration);
    if (world_.Chance(0.004 * often)) host.Suspend(duration);
    if (world_.Chance(0.012 * often)) {
      const std::set<int> alone = {AnyNumber()};
      CutBetween(alone, AllBut(alone), duration);
    }
    if (world_.Chance(0.01 * often)) disk_stalled_until_ = world_.now() + duration / 3;
    if (world_.Chance(0.03 * often)) host.BreakStream();
    if (world_.server.up() && !world_.embedded && world_.Chance(0.02)) CrashServer();
  }

  void InjectFault() {
    InjectDelay(kTick * world_.Between(1, 120), /*often=*/1);
    Host& host = AnyHost();
    if (world_.Chance(0.003)) host.KillAgent();
    if (world_.Chance(0.001)) host.KillKeeper();
    if (world_.Chance(0.003)) host.SignalAgent(world_.Chance(0.2) ? SIGINT : SIGTERM);
    if (world_.Chance(0.001)) stop_wanted_ = true;
    if (!world_.embedded) {
      if (world_.Chance(0.01)) AddHost();
    } else if (world_.server.up()) {
      if (world_.Chance(0.002)) host.ReportToServer(/*agent_dead=*/false);
      if (world_.Chance(0.0005)) CrashServer();
    }
  }

  void CrashServer() {
    if (world_.server.has_uncommitted() && world_.Chance(0.5)) world_.server.Commit(false);
    world_.server.Crash();
    world_.server_paused_until = absl::InfinitePast();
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
    if (!world_.server_runs()) return;
    while (world_.server.has_uncommitted() && world_.now() >= disk_stalled_until_ &&
           !(world_.faults && world_.Chance(0.3))) {
      world_.server.Commit();
    }
    const Effects effects = world_.server.TakeEffects();
    world_.server.core().CheckInvariants();
    for (const Reply& reply : effects.replies) {
      world_.Check(ended_calls_.count(reply.call) == 0, "no reply follows a call's last");
      if (reply.last) ended_calls_.insert(reply.call);
      const auto call = world_.calls.find(reply.call);
      if (call == world_.calls.end()) continue;
      const auto receiver = call->second;
      if (reply.last) world_.calls.erase(call);
      receiver(reply);
    }
  }

  v1::Verdict CheckEnd() {
    if (!world_.embedded) {
      // The server is restarted, so that only what is on disk counts.
      CrashServer();
      world_.server.Start();
    }
    const std::optional<v1::JobStatus> status = Status();
    if (!status) {
      world_.Check(world_.attempts.empty() || world_.embedded, "a job that ran is remembered");
      world_.Check(!world_.mild, "a job outlasts faults below the time-outs");
      return {};
    }
    const v1::Verdict& verdict = status->verdict();
    world_.Check(!world_.verdict || world_.verdict->summary() == verdict.summary(),
                 "the verdict is remembered");
    world_.Check(status->restarts() <= status->policy().max_restarts(), "restarts are bounded");
    const v1::TimeAccount& time = status->time();
    const double accounted = time.starting_s() + time.running_s() + time.detecting_s() +
                             time.waiting_s() + time.restarting_s() + time.ending_s();
    const double until = status->has_verdict() ? status->ended_at() : status->now_at();
    world_.Check(std::abs(until - status->created_at() - accounted) < 1e-3,
                 "all of a job's time is accounted for");
    const bool succeeded = verdict.result() == v1::Verdict::SUCCEEDED;
    world_.Check(!world_.mild || (succeeded && status->restarts() == 0),
                 "a job outlasts faults below the time-outs");
    if (!succeeded) return verdict;
    world_.Check(!(stop_heard_ && live_when_stopped_),
                 "a job that was told to stop never succeeds");
    v1::WaitRequest request;
    request.add_keys("count");
    world_.server.core().Handle({.id = world_.server.NewCall()}, request);
    v1::WaitResponse count;
    count.ParseFromString(world_.server.TakeEffects().replies.back().message.value_or(""));
    world_.Check(count.values_size() == 1 &&
                     count.values(0) == absl::StrCat(world_.attempts[verdict.attempt()].workers),
                 "each worker of a job that succeeded is counted once");
    return verdict;
  }

  World world_;
  const int slots_;
  const absl::Time began_at_ = world_.now();
  const absl::Time calm_at_ = began_at_ + kFaultsLast;
  absl::Time next_fault_at_ = began_at_ + kCalm + kTick * world_.Between(0, 10);
  absl::Time take_over_by_ = absl::InfiniteFuture();
  std::deque<Host> hosts_;
  absl::Time disk_stalled_until_;
  std::set<CallId> ended_calls_;
  bool stop_wanted_ = false;
  bool stop_heard_ = false;
  bool live_when_stopped_ = false;
  CallId stop_call_ = 0;
};

}  // namespace

Outcome Simulate(uint64_t seed, Scenario scenario, Sabotage sabotage) {
  return Simulation(seed, scenario, sabotage).Run();
}

}  // namespace muster::sim
