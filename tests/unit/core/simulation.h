// A seeded world around the real core: agents that crash, pause, are cut off, retry
// and reconnect, and a server that crashes between effect and commit.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "tests/unit/core/test_server.h"

namespace muster::sim {

inline constexpr absl::Duration kTick = absl::Milliseconds(100);
inline constexpr absl::Duration kGrace = absl::Seconds(1);
inline constexpr absl::Duration kWindow = absl::Seconds(6);

// What the simulated parts share, and the checks on what they see.
struct World {
  explicit World(uint64_t seed) : random(seed) {}

  bool Chance(double probability) {
    return std::generate_canonical<double, 32>(random) < probability;
  }
  int Between(int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  }
  // Keeps the first violation.
  void Check(bool holds, const std::string& rule) {
    if (!holds && violation.empty()) violation = rule;
  }

  // Replies go to `receiver` until the call ends, is dropped or the server crashes.
  CallId Open(std::function<void(const Reply&)> receiver);
  void Drop(CallId call);
  bool IsOpen(CallId call) const { return calls.contains(call); }

  // Runs `request` until it is answered; call it on every tick. The answer may be lost.
  template <typename Request>
  void Retry(CallId& call, const Request& request, std::function<void(const Reply&)> receiver) {
    if (IsOpen(call) && faults && Chance(0.05)) Drop(call);
    if (IsOpen(call) || !server.up()) return;
    call = Open([this, receiver = std::move(receiver)](const Reply& reply) {
      if (!faults || !Chance(0.2)) receiver(reply);
    });
    server.core().Handle({.id = call}, request);
  }

  std::mt19937_64 random;
  TestServer server{true};
  bool faults = true;
  v1::RegisterRequest job;
  std::map<CallId, std::function<void(const Reply&)>> calls;

  struct AttemptSeen {
    std::string spec;
    // Task → the agent and slot that ran it.
    std::map<std::string, std::string> runners;
    int running = 0;
    int workers = 0;
    std::set<std::string> adders;
    std::set<int64_t> sums;
    std::set<std::string> at_barrier;
  };
  std::map<int, AttemptSeen> attempts;
  std::optional<v1::Verdict> verdict;
  std::string violation;
};

// An agent and its keepers, as agent.proto describes them. Each worker adds 1 to a
// key, passes a barrier, and exits.
class Agent {
 public:
  Agent(World& world, int number, int slots);

  void Tick();
  void Kill();
  void Pause(absl::Duration duration) { paused_until_ = world_.server.now() + duration; }
  void CutOff(absl::Duration duration) { cut_until_ = world_.server.now() + duration; }
  void Reconnect() { world_.Drop(stream_); }
  // It has ended, and so have its tasks.
  bool gone() const;

 private:
  struct Task {
    v1::Assignment assignment;
    v1::TaskState state;
    bool changed = true;
    absl::Time stop_at = absl::InfiniteFuture();
    CallId call = 0;
    bool added = false;
    bool passed = false;
  };

  void TickTask(Task& task);
  void Work(Task& task);
  void End(Task& task, int code, bool induced);
  void Obey(const v1::AgentOrder& order);
  void Want(const v1::Wanted& wanted);
  void Report();
  bool cut_off() const { return world_.server.now() < cut_until_; }

  World& world_;
  v1::RegisterRequest request_;
  bool dead_ = false;
  absl::Time paused_until_;
  absl::Time cut_until_;
  // The keepers stop their tasks when it has passed.
  absl::Time lease_;
  absl::Time next_beat_;
  CallId stream_ = 0;
  std::deque<Reply> inbox_;
  int attempt_ = -1;
  std::map<int, Task> tasks_;
};

// Runs one seed. Returns the rule that was broken, or nothing.
struct Outcome {
  std::string violation;
  v1::Verdict verdict;
};
Outcome Simulate(uint64_t seed);

}  // namespace muster::sim
