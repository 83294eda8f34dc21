#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/file.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/route/probe_ports.h"
#include "deploy/plan/plan.h"

namespace muster {

// Finds out, while a job starts, whether its hosts can reach each other: each connects once to an
// ephemeral port of the next. Nothing waits for the result, and a failure is only a notice, since
// the job may need no such connection. Use it from the loop's thread.
class PeerCheck {
 public:
  struct Hooks {
    // Sends a message to a remote host's agent, if it is still there.
    std::function<void(int node_rank, const LauncherMessage& message)> send;
    // The user should read the text. It is called at most once.
    std::function<void(const std::string& text)> on_notice;
  };

  // The loop and the plan must outlive it.
  PeerCheck(EventLoop& loop, const Plan& plan, Hooks hooks);

  void OnMessage(int node_rank, const PeerCheckMessage& message);

 private:
  struct HostState {
    std::optional<PeerEndpoint> endpoint;
    // The address at which the host before this one was told to try it, once it has been told.
    std::string tried_at;
    bool reached = false;
    // The launcher listens and connects in place of an agent on its own host.
    Fd listener;
    std::optional<PortProbe> probe;
  };

  int Next(int node_rank) const { return (node_rank + 1) % static_cast<int>(hosts_.size()); }
  int Previous(int node_rank) const {
    return Next(node_rank + static_cast<int>(hosts_.size()) - 2);
  }
  void AddEndpoint(int node_rank, const PeerEndpoint& endpoint);
  void AddLocalEndpoints();
  void TryNext(int node_rank);
  void OnTried(int node_rank, bool reached);
  void OnClosed(int node_rank);
  void Notify(const std::string& text);

  EventLoop& loop_;
  const Plan& plan_;
  const Hooks hooks_;
  std::vector<HostState> hosts_;
  // For each advertised address, the first host that has it.
  std::map<std::string, int> advertisers_;
  bool has_local_endpoints_ = false;
  bool notified_ = false;
};

}  // namespace muster
