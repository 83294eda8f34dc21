#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/event_loop.h"
#include "deploy/launch/byte_streams.h"
#include "deploy/launch/children.h"
#include "deploy/launch/server_access.h"
#include "deploy/launch/session.h"
#include "deploy/launch/tunnel.h"
#include "deploy/plan/plan.h"
#include "muster/v1/control.pb.h"

namespace muster {

// Starts an agent on each host of a plan, and watches over them. It judges
// nothing: what it learns goes to the server, through the hooks.
class Launcher {
 public:
  struct Hooks {
    std::function<void(v1::ReportHostRequest report)> on_failure;
    std::function<void(const std::string& text)> on_notice;
    // What takes the time, such as "copying muster to 3 hosts", or empty.
    std::function<void(const std::string& text)> on_activity;
  };

  // Make it before any thread. The loop and the plan must outlive it.
  Launcher(EventLoop& loop, const Plan& plan, std::string job_id, ServerAccess access, Hooks hooks);

  // Forks the local agents, so the process must have one thread and must not have
  // used gRPC. The others start when the loop runs.
  void Start();
  // Kills the host's local agent, or its remote shell.
  void GiveUpOn(int node_rank);
  // The job has ended: starts no more agents, reports no more failures, and runs the
  // loop until all have gone. It gives up on those that outstay `patience`.
  void Finish(absl::Duration patience);
  // Local agents that count as gone, since the kernel is only taking them apart. They
  // have yet to be reaped.
  std::vector<pid_t> Leaving() const;

 private:
  struct LocalAgent {
    pid_t pid = 0;
    std::optional<ByteSource> out;
    FrameDecoder frames;
    std::string error;
    bool leaving = false;
  };
  struct RemoteAgent {
    std::optional<Session> session;
    std::optional<Tunnel> tunnel;
  };

  Orders MakeOrders(int node_rank) const;
  absl::Status StartLocal(int node_rank);
  absl::Status StartRemote(int node_rank);
  void OnRemoteFrame(int node_rank, FrameKind kind, const std::string& payload);
  void OnRemoteEnd(int node_rank, const Session::End& end);
  void Report(int node_rank, const std::string& error, bool agent_dead);
  void ReportActivity();
  bool AllGone() const;

  EventLoop& loop_;
  const Plan& plan_;
  const std::string job_id_;
  const ServerAccess access_;
  const Hooks hooks_;
  Children children_;
  std::unique_ptr<Spawner> spawner_;
  // By node rank.
  std::map<int, LocalAgent> local_;
  std::map<int, RemoteAgent> remote_;
  EventLoop::Subscription activity_timer_;
  bool winding_down_ = false;
  bool told_of_tunnel_ = false;
  // A local agent was killed, and its keepers are now this process's children.
  bool has_orphans_ = false;
};

}  // namespace muster
