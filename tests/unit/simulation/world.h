#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "client/agent/plan.pb.h"
#include "tests/unit/core/test_server.h"
#include "tests/unit/simulation/network.h"
#include "tests/unit/simulation/simulation.h"

namespace muster::sim {

inline constexpr absl::Duration kTick = absl::Milliseconds(100);
inline constexpr absl::Duration kGrace = absl::Seconds(1);
inline constexpr absl::Duration kHeartbeatTimeout = absl::Seconds(3);
inline constexpr absl::Duration kWindow = absl::Seconds(12);

// What the simulated parts share, and the checks on what they see.
struct World {
  World(uint64_t seed, Scenario scenario, Sabotage sabotage)
      : random(seed), scenario(scenario), sabotage(sabotage) {}

  absl::Time now() const { return time; }
  void Tick() {
    time += kTick;
    if (!server.up() || server_runs()) server.SetTime(time);
  }
  bool server_runs() const { return server.up() && time >= server_paused_until; }

  bool Chance(double probability) {
    return std::generate_canonical<double, 32>(random) < probability;
  }
  int Between(int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  }
  // Keeps the first violation.
  void Check(bool holds, absl::string_view rule) {
    if (!holds && violation.empty()) violation = std::string(rule);
  }

  // Replies go to `receiver` until the call ends, is dropped or the server crashes.
  CallId Open(std::function<void(const Reply&)> receiver) {
    const CallId call = server.NewCall();
    calls[call] = std::move(receiver);
    return call;
  }
  void Drop(CallId call) {
    if (calls.erase(call) > 0) server.core().Cancel(call);
  }
  bool IsOpen(CallId call) const { return calls.contains(call); }

  // Runs `request` until it is answered; call it on every tick. The answer may be lost.
  template <typename Request>
  void Retry(CallId& call, const Request& request, std::function<void(const Reply&)> receiver) {
    if (IsOpen(call) && faults && Chance(0.05)) Drop(call);
    if (IsOpen(call) || !server_runs()) return;
    call = Open([this, receiver = std::move(receiver)](const Reply& reply) {
      if (!faults || !Chance(0.2)) receiver(reply);
    });
    server.core().Handle({.id = call}, request);
  }

  std::mt19937_64 random;
  const Scenario scenario;
  const Sabotage sabotage;
  // The server is that of `muster run`: a launcher creates the job, and nothing is durable.
  const bool embedded = Chance(0.35);
  // The job must outlast every fault, with no restart.
  const bool mild = scenario >= Scenario::kDelays;
  TestServer server{!embedded};
  absl::Time time = server.now();
  absl::Time server_paused_until;
  Network network{*this};
  // No task succeeds before this time.
  absl::Time work_ends_at;
  // Whether messages are delayed and lost just now.
  bool faults = true;
  // What every agent is given, and what it registers with, less its own id and offer.
  AgentPlan plan;
  v1::RegisterRequest job;
  std::map<CallId, std::function<void(const Reply&)>> calls;

  struct AttemptSeen {
    std::string spec;
    // Task → the agent and slot that ran it.
    std::map<std::string, std::string> runners;
    int workers = 0;
    std::set<std::string> adders;
    std::set<int64_t> sums;
    std::set<std::string> at_barrier;
  };
  std::map<int, AttemptSeen> attempts;
  int newest_started_attempt = 0;
  bool any_task_was_frozen = false;
  // The verdict as the first agent received it.
  std::optional<v1::Verdict> verdict;
  std::string violation;
};

}  // namespace muster::sim
