#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/code_hooks.h"
#include "deploy/plan/plan.h"

namespace muster {

// Compares the scripts that the hosts of a launch report, so that no job runs a mixture.
//
// A host does not register until its scripts are accepted, and that happens at once while all that
// have reported agree. A host that differs is never accepted, so the job cannot start, and is
// refused. If it is running already, as when a lost host comes back, only that host is.
//
// Use it from the loop's thread. The loop, the plan and the hooks must outlive it.
class ScriptCheck {
 public:
  ScriptCheck(EventLoop& loop, const Plan& plan, const CodeHooks& hooks);

  // Returns whether the hosts are to wait for their acceptance.
  bool compares() const { return plan_.hosts.size() > 1 && !plan_.launch.allow_mixed_code; }

  void OnScripts(int node_rank, const Scripts& scripts);
  // These are the launcher's own scripts, if it is none of the hosts. A difference is only noted.
  void OnOwnScripts(Scripts scripts);
  void OnHostFailed(int node_rank);
  // Says what is still to be said.
  void Finish() { NoteChanges(); }

 private:
  // For each version of a script, by its hash, the hosts that have it.
  using Versions = std::map<uint64_t, std::set<int>>;

  bool JobMayHaveStarted() const;
  void OnLateHost(int node_rank, const Scripts& scripts);
  void OnChangedScripts(int node_rank, const Scripts& scripts);
  void Decide();
  void Accept(int node_rank) const;
  void CompareWithOwn();
  void NoteChanges();
  std::string HostNames(const std::set<int>& node_ranks) const;
  std::string Advice() const;

  EventLoop& loop_;
  const Plan& plan_;
  const CodeHooks& hooks_;
  // After this, the server waits for no further host.
  const absl::Time gathering_ends_;

  // The hosts that have neither reported nor failed, and those that wait for an answer.
  std::set<int> awaited_;
  std::set<int> held_;
  // How many of those two are no spares.
  int unsettled_active_hosts_ = 0;
  // This runs for a moment after each report, in which more may come.
  EventLoop::Subscription timer_;
  bool refused_ = false;
  std::map<std::string, Versions> scripts_;
  Scripts own_;

  // For each attempt and script, the hosts on which it has changed, until that has been said.
  std::map<std::pair<int, std::string>, std::set<int>> changes_;
  EventLoop::Subscription changes_timer_;
};

}  // namespace muster
