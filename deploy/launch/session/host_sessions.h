#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event_loop.h"
#include "deploy/launch/session/session.h"
#include "deploy/plan/plan.h"

namespace muster {

// A session on each host of a plan, this host too, for a command that needs the hosts' agents but
// no job. A host is named by its index in the plan. Use it from the loop's thread.
class HostSessions {
 public:
  struct Hooks {
    // The host's agent has said hello. This fills in what to ask of it, beside its plan.
    std::function<void(int host, LaunchRequest& request)> on_hello;
    // Receives the agent's later messages.
    std::function<void(int host, AgentMessage message)> on_message;
    // The session has ended by itself, or has taken too long.
    std::function<void(int host, const Session::End& end)> on_end;
    // The user should read the text.
    std::function<void(const std::string& text)> on_notice;
  };

  // Call it before any thread. The logins start when the loop runs. The loop and the plan must
  // outlive the result.
  static absl::StatusOr<std::unique_ptr<HostSessions>> Open(EventLoop& loop, const Plan& plan,
                                                            Hooks hooks);

  Session& session(int host) { return sessions_[host]; }

  // Runs the loop until each host is `ready` or its session is over. It names the hosts that are
  // slow, and after `timeout` it fails those that are left.
  void AwaitAll(const std::function<bool(int host)>& ready, absl::Duration timeout);
  // Does the same until each host has a shell. A login that waits for its turn gets extra time.
  void AwaitLogins(absl::Duration timeout);
  // Hangs up on every host, and runs the loop until the remote shells have gone.
  void Close();

 private:
  HostSessions(EventLoop& loop, const Plan& plan, OwnBinary binary, Hooks hooks);

  void OnMessage(int host, AgentMessage message);

  EventLoop& loop_;
  const Plan& plan_;
  const Hooks hooks_;
  ChildProcesses children_;
  SessionContext context_;
  std::deque<Session> sessions_;
};

}  // namespace muster
