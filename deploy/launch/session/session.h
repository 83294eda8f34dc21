#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/session/child_processes.h"
#include "deploy/launch/session/concurrency_limiter.h"
#include "deploy/launch/session/own_binary.h"
#include "deploy/launch/transport/byte_streams.h"
#include "deploy/launch/transport/frames.h"
#include "deploy/plan/plan.h"

namespace muster {

// What the sessions of one launch share. It must outlive them.
struct SessionContext {
  EventLoop& loop;
  ChildProcesses& children;
  LaunchSettings settings;
  OwnBinary binary;
  ConcurrencyLimiter logins{loop, /*limit=*/32, /*stall_timeout=*/absl::Seconds(1)};
  // The first copy is made alone, because it serves all hosts that share a home directory.
  ConcurrencyLimiter copies{loop, /*limit=*/8, /*stall_timeout=*/absl::Seconds(10),
                            /*first_alone=*/true};
  // The binary is read when the first host needs it.
  std::shared_ptr<const std::string> binary_bytes;
  // This is empty if the agents will join no job.
  std::string job_id;
};

// One remote shell on one host, with `muster agent` at its far end. It logs in when the limiter
// lets it, tries again after a transient refusal, and copies the binary if the host lacks it. Under
// MUSTER_DEBUG it copies the host's diagnostics to stderr. Use it from the loop's thread.
class Session {
 public:
  enum class Stage { kConnecting, kCopying, kRunning, kOver };

  struct End {
    // This is empty if the agent ran and exited with 0.
    std::string error;
    // Whether the agent has ended or never ran. Otherwise only the connection to it is lost.
    bool agent_gone = true;
    // How far the session had come.
    Stage stage = Stage::kRunning;
  };

  // These are called from the loop, and must not destroy the session.
  struct Hooks {
    // Receives the agent's messages, of which the first is its hello.
    std::function<void(AgentMessage message)> on_message;
    // Is called once, unless HangUp() or Cancel() comes first.
    std::function<void(const End& end)> on_end;
  };

  Session(SessionContext& context, PlannedHost host, Hooks hooks);
  ~Session();

  // Sends a message to the agent, which must have said hello. It never blocks.
  void Send(const LauncherMessage& message);
  // Ends the session by closing the agent's stdin.
  void HangUp();
  // Ends the session by killing the remote shell. An agent that runs may go on.
  void Cancel();

  Stage stage() const { return stage_; }
  // Whether the session is over and its process has been reaped.
  bool gone() const { return stage_ == Stage::kOver && pid_ == 0; }

 private:
  void SetStage(Stage stage);
  void QueueLogin();
  void LogIn();
  void OnStdout(absl::string_view bytes);
  void OnStderr(absl::string_view bytes);
  void OnBootstrapMessage(const BootstrapMessage& message);
  void OnAgentMessage(AgentMessage message);
  void QueueCopy(const std::string& platform);
  void SendBinary();
  void OnShellExit(int status);
  void Finish(std::string error, bool agent_gone = true);
  void ReleasePermits();
  void Kill() const;

  SessionContext& context_;
  const PlannedHost host_;
  const Invocation shell_;
  const Hooks hooks_;
  Stage stage_ = Stage::kConnecting;
  int tries_ = 0;
  ConcurrencyLimiter::Permit login_permit_ = 0;
  ConcurrencyLimiter::Permit copy_permit_ = 0;
  // Waits for the next try, or for the shell to log out.
  EventLoop::Subscription timer_;

  pid_t pid_ = 0;
  std::optional<ByteSink> in_;
  std::optional<ByteSource> out_;
  std::optional<ByteSource> err_;
  FrameDecoder frames_;
  // The end of what the shell printed before its first frame. A closed account says so there.
  std::string stdout_tail_;
  // The end of the shell's stderr, without Muster's diagnostics.
  std::string stderr_tail_;
  // Under MUSTER_DEBUG, the line of stderr that is not complete yet.
  std::string stderr_line_;
  // Why the binary could not be installed, or why the agent says that it failed.
  std::vector<std::string> reasons_;
};

// Returns the error for an agent that ended with `status`, which is empty for 0. `reason` is the
// agent's own explanation, if it gave one.
std::string ExplainAgentExit(int status, const std::string& reason);

}  // namespace muster
