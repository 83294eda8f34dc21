#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "deploy/launch/byte_streams.h"
#include "deploy/launch/children.h"
#include "deploy/launch/frames.h"
#include "deploy/launch/own_binary.h"
#include "deploy/launch/pacer.h"
#include "deploy/plan/plan.h"

namespace muster {

// What the sessions of one launch share. It must outlive them.
struct Spawner {
  EventLoop& loop;
  Children& children;
  LaunchSettings settings;
  OwnBinary binary;
  Pacer logins{loop, /*width=*/32, /*lease=*/absl::Seconds(1)};
  // Where the hosts share a home, the first copy serves them all.
  Pacer copies{loop, /*width=*/8, /*lease=*/absl::Seconds(10), /*first_alone=*/true};
  // Read when the first host needs it.
  std::shared_ptr<const std::string> binary_bytes;
};

// One connection to one host, with `muster agent` at its far end. It logs in when
// its turn has come, tries again after a passing refusal, and copies the binary if
// the host lacks it.
class Session {
 public:
  enum class Stage { kConnecting, kCopying, kRunning, kOver };

  struct End {
    // Empty if the agent ran and exited with 0.
    std::string error;
    // The agent has ended, or never ran. Otherwise only the way to it is lost.
    bool agent_gone = true;
    // How far the session had come.
    Stage stage = Stage::kRunning;
  };

  // Called from the loop. They must not destroy the session.
  struct Hooks {
    // The agent's frames, from kHello on.
    FrameHandler on_frame;
    // Once, unless HangUp() or Cancel() comes first.
    std::function<void(const End& end)> on_end;
  };

  Session(Spawner& spawner, PlannedHost host, Hooks hooks);
  ~Session();

  // To the agent, after its kHello.
  void Send(FrameKind kind, absl::string_view payload);
  // Ends the session without a report, by closing the agent's stdin.
  void HangUp();
  // Gives up, and kills the remote shell. An agent that runs may go on.
  void Cancel();

  Stage stage() const { return stage_; }
  // It is over, and its process has been reaped.
  bool gone() const { return stage_ == Stage::kOver && pid_ == 0; }

 private:
  void AwaitLogin();
  void LogIn();
  void OnFrame(FrameKind kind, const std::string& payload);
  void OnMissing(const std::string& platform);
  void SendBinary();
  void OnAgentExit(const std::string& status);
  void OnShellExit(int status);
  void Finish(std::string error, bool agent_gone = true);
  void EndTurns();
  void Kill() const;

  Spawner& spawner_;
  const PlannedHost host_;
  const Invocation shell_;
  const Hooks hooks_;
  Stage stage_ = Stage::kConnecting;
  int tries_ = 0;
  Pacer::Turn login_turn_ = 0;
  Pacer::Turn copy_turn_ = 0;
  EventLoop::Subscription timer_;

  pid_t pid_ = 0;
  std::optional<ByteSink> in_;
  std::optional<ByteSource> out_;
  std::optional<ByteSource> err_;
  FrameDecoder frames_;
  // The end of the shell's stderr, and of its stdout before the script spoke: that is
  // where a closed account says so.
  std::string complaints_;
  std::string greeting_;
  // Why the binary could not be installed, or why the agent says that it failed.
  std::vector<std::string> reasons_;
};

// Why an agent ended with `status`, after it had given `reason` or none.
std::string ExplainAgentExit(int status, const std::string& reason);

}  // namespace muster
