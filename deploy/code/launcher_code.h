#pragma once

#include <string>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/code_hooks.h"
#include "deploy/code/scripts/script_check.h"
#include "deploy/code/transfer/snapshot_sender.h"
#include "deploy/plan/plan.h"

namespace muster {

// All that a launcher does about the job's code. AgentCode is the other end.
//
// Use it from the loop's thread, which it never blocks on a file. One of its own threads may be
// stuck on a hung mount, so the process must _exit() without destroying it. The loop and the plan
// must outlive it.
class LauncherCode {
 public:
  LauncherCode(EventLoop& loop, const Plan& plan, CodeHooks hooks);

  // Returns what a host's agent is to do. It starts no thread.
  CodePlan PlanFor(int node_rank) const;
  // Call it after the last fork.
  void Start();
  void OnMessage(int node_rank, const CodeMessage& message);
  void OnHostFailed(int node_rank);
  std::string Activity() const { return sender_.Activity(); }
  // Ends the agents that still wait for code, or for an answer.
  void Cancel() const;
  // Call it when all agents have gone. If the last one in this directory was killed, this moves the
  // job's outputs in its place, and runs the loop meanwhile.
  void Finish();

 private:
  EventLoop& loop_;
  const Plan& plan_;
  const CodeHooks hooks_;
  const std::string peer_key_;
  ScriptCheck scripts_;
  SnapshotSender sender_;
  bool swept_ = false;
  WorkQueue files_;
};

}  // namespace muster
