#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/agent/core/agent_core.h"
#include "tests/unit/simulation/keeper.h"
#include "tests/unit/simulation/world.h"

namespace muster::sim {

// One host: a real AgentCore, in a shell whose keepers, ports, GPUs and network are simulated.
class Host {
 public:
  Host(World& world, int number, int slots);

  void Tick();
  // Whether the agent and all of its tasks have ended.
  bool gone() const;

  // Nothing can be done to a host while it is suspended.
  void KillAgent();
  void SignalAgent(int signal);
  void PauseAgent(absl::Duration duration);
  // Pauses the agent, the keepers and the tasks, while the host's clock goes on.
  void PauseAll(absl::Duration duration);
  void Suspend(absl::Duration duration);
  void KillKeeper();
  void BreakStream();
  // Does what a launcher does when it has lost an agent's ssh connection.
  void ReportToServer(bool agent_dead);

 private:
  struct ControlStream {
    CallId call = 0;
    std::deque<v1::AgentReport> reports;
    std::deque<Reply> replies;
    bool write_blocked = false;
    bool broken = false;
    bool redialed = false;
    TcpFlow out;
    TcpFlow in;
  };
  struct StoredOutput {
    int attempt;
    v1::TaskId task;
  };

  // The host's monotonic clock, which has a rate of its own and stands still during a suspension.
  absl::Time now() const {
    return absl::UnixEpoch() + (world_.now() - time_suspended_ - absl::UnixEpoch()) * clock_rate_;
  }
  bool suspended() const { return suspended_at_.has_value(); }
  bool agent_runs() const { return agent_ && !suspended() && world_.now() >= paused_until_; }
  bool can_send() const { return world_.network.Reaches(number_, kServerNode); }
  bool can_receive() const { return world_.network.Reaches(kServerNode, number_); }
  bool Delayed() { return world_.faults && world_.Chance(0.3); }
  v1::Inventory Inventory(bool with_rival) const;

  AgentCore& AgentForEvent();
  void RunAgent();
  void ReadKeepers();
  void ReadStream();
  void PretendToDismiss(v1::Wanted& wanted);
  void WriteStream();
  void ApplyEffects();
  void Apply(const AgentEffects& effects);
  void WatchGpus();
  void AnswerHealthCheck();
  void LockDevices();
  void StartTask(const v1::Assignment& assignment);
  void CheckLease(const KeeperOrder& order);
  void CheckOrder(const v1::AgentOrder& order);
  void EndAgent(bool report_dead);

  World& world_;
  const int number_;
  // Clocks drift sixty times as much as NTP lets them.
  const double clock_rate_ = 1 + world_.Between(-3, 3) * (world_.mild ? 0.0001 : 0.01);
  std::optional<AgentCore> agent_;
  bool effects_due_ = true;
  std::map<int, Keeper> keepers_;
  std::map<int, v1::TaskId> tasks_;
  int started_attempt_ = 0;
  std::vector<int> ports_;
  std::set<std::string> locked_gpus_;
  // Another job took this GPU's lock after the agent had listed it as free.
  std::string rival_gpu_;
  // The proposal that waits for a survey of the GPUs, or 0.
  int64_t surveying_for_ = 0;
  // The number of the health check that is under way, or 0.
  int64_t health_check_ = 0;

  std::optional<ControlStream> stream_;
  absl::Time open_stream_at_ = absl::InfinitePast();
  bool tries_server_port_ = false;
  std::deque<StoredOutput> uploads_;

  absl::Time paused_until_;
  absl::Time keepers_paused_until_;
  std::optional<absl::Time> suspended_at_;
  absl::Time suspended_until_;
  absl::Duration time_suspended_;
  bool death_unreported_ = false;
  bool reported_lost_ = false;

  // The checks need these.
  absl::Time last_heard_at_;
  int wanted_attempt_ = 0;
  bool has_verdict_ = false;
  bool told_to_stop_ = false;
};

}  // namespace muster::sim
