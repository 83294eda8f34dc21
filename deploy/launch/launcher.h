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
#include "base/file_wait.h"
#include "deploy/code/launcher_code.h"
#include "deploy/launch/route/peer_check.h"
#include "deploy/launch/route/server_access.h"
#include "deploy/launch/session/child_processes.h"
#include "deploy/launch/session/relogin_schedule.h"
#include "deploy/launch/session/session.h"
#include "deploy/launch/transport/byte_streams.h"
#include "deploy/launch/transport/tunnel.h"
#include "deploy/plan/plan.h"
#include "muster/v1/control.pb.h"

namespace muster {

// Starts an agent on each host of a plan, and watches their processes. It decides nothing about
// the job: its owner passes what it learns on to the server. Use it from the loop's thread.
class Launcher {
 public:
  struct Hooks {
    // A host's agent could not start, has died, or has lost its connection.
    std::function<void(v1::ReportHostRequest report)> on_failure;
    // The user should read the text.
    std::function<void(const std::string& text)> on_notice;
    // Says what the launch is waiting for, such as "copying muster to 3 hosts", or nothing.
    std::function<void(const std::string& text)> on_activity;
    // These are as in CodeHooks.
    std::function<void(const std::string& text)> on_note;
    std::function<void(const std::string& text)> on_refusal;
  };

  // Make it before any thread. The loop and the plan must outlive it.
  Launcher(EventLoop& loop, const Plan& plan, std::string job_id, ServerAccess access, Hooks hooks);

  // Forks the local agents, so the process must have one thread and must not have used gRPC. The
  // logins to other hosts start when the loop runs.
  void Start();
  // Whether a lost host could still be of use to the job, and be logged in to again.
  bool MayTakeHostsBack() const;
  // Says that the server has lost the agent from that login to the host. Repeat it for as long as
  // that is so: each call logs in again if ReloginSchedule says that it is time.
  void HostIsLost(int node_rank, int login);
  // Kills the host's local agent, or its remote shell.
  void KillHost(int node_rank);
  // Tells the agents to stop, over their own connections and not through the server. It starts no
  // more agents and reports no more failures. Returns the hosts whose connection is lost.
  std::vector<std::string> StopAgents(const v1::StopJobRequest& request);
  // Whether no agent that the launcher can see is left.
  bool AllGone() const;
  // Call it when the job has ended. It starts no more agents, reports no more failures, and runs
  // the loop until all agents have gone. It kills those that are left after `timeout`. Under
  // --sync they get longer, to move the job's outputs.
  void Finish(absl::Duration timeout);

 private:
  struct LocalAgent {
    // This is 0 once the process has been reaped.
    pid_t pid = 0;
    std::optional<ByteSink> in;
    std::optional<ByteSource> out;
    FrameDecoder frames;
    std::string error;
  };
  struct RemoteAgent {
    std::optional<Session> session;
    std::optional<Tunnel> tunnel;
    ReloginSchedule relogins;
    // The session has ended, but the agent may still run.
    bool out_of_reach = false;
  };

  // Returns RegisterRequest.login for the latest agent on the host.
  int LoginOf(int node_rank) const;
  LaunchRequest MakeLaunchRequest(int node_rank) const;
  absl::Status StartLocal(int node_rank);
  absl::Status StartRemote(int node_rank);
  void OnRemoteMessage(int node_rank, AgentMessage message);
  void SendToAgent(int node_rank, const LauncherMessage& message);
  void SendCode(int node_rank, CodeMessage step);
  void StartTunnel(int node_rank);
  void OnRemoteEnd(int node_rank, const Session::End& end);
  void ReportFailure(int node_rank, const std::string& error, bool agent_dead);
  void ReportActivity();
  void StopLaunching();

  EventLoop& loop_;
  const Plan& plan_;
  const std::string job_id_;
  const ServerAccess access_;
  const Hooks hooks_;
  ChildProcesses children_;
  PeerCheck peer_check_;
  LauncherCode code_;
  // This is made for the first remote host.
  std::unique_ptr<SessionContext> context_;
  // The key of both is the node rank.
  std::map<int, LocalAgent> local_;
  std::map<int, RemoteAgent> remote_;
  EventLoop::Subscription activity_timer_;
  bool finishing_ = false;
  bool tunnel_announced_ = false;
  // Whether a local agent was killed, so that its keepers are now this process's children.
  bool has_orphans_ = false;
  AbandonableQueue orphan_killer_;
};

}  // namespace muster
