#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/work_queue.h"
#include "client/agent/plan.pb.h"
#include "deploy/code/code.pb.h"
#include "deploy/code/transfer/block_server.h"
#include "deploy/code/transfer/launcher_mailbox.h"
#include "deploy/code/tree/job_tree.h"

namespace muster {

// All that a launched agent does about the job's code. LauncherCode is the other end.
//
// Files are touched only on its own thread, which may get stuck on a hung mount. So the process
// must _exit() without destroying it. Only OnMessage() may be called from another thread.
class AgentCode {
 public:
  // `send` must be thread-safe. This starts no thread.
  AgentCode(AgentPlan plan, CodePlan code, std::function<void(CodeMessage)> send);

  void OnMessage(CodeMessage message);

  // Blocks until the tasks may start: a killed job's outputs are in place, the snapshot's tree is
  // whole, and the launcher has accepted the scripts. Other hosts reach this one at the IP address
  // `own_host`, which may be empty.
  absl::Status Prepare(const std::string& own_host);
  // Has the launcher told of scripts that have changed since Prepare(). It does not block.
  void OnAttempt(int attempt);
  // Call it when the tasks have ended. It blocks while their outputs are moved. `job_ended`
  // means that the tasks of all hosts have.
  void Finish(bool job_ended);

 private:
  // These run on the thread.
  absl::Status EnterTree(const std::string& own_host);
  absl::Status BuildTree(const JobTree& tree, const std::string& own_host);
  void ReportChangedScripts(int attempt) const;
  void Note(const std::string& text) const;

  // Waits for the work on the thread, and names the directory if that hangs.
  absl::Status AwaitFiles(const std::string& directory, absl::Duration timeout);
  // Returns the scripts, or none if the working directory does not answer.
  absl::StatusOr<Scripts> ReadScripts();

  const AgentPlan plan_;
  const CodePlan code_;
  LauncherMailbox launcher_;
  BlockServer server_;
  bool prepared_ = false;
  int last_attempt_ = 0;
  // These belong to the thread.
  std::optional<JobTree> tree_;
  Scripts scripts_;
  WorkQueue thread_;
};

}  // namespace muster
