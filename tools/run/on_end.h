#pragma once

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "muster/v1/job.pb.h"
#include "service/storage/state_dir.h"
#include "tools/run/run_setup.h"

namespace muster {

// The command of --on-end, and the process that waits to run it.
//
// That process has a session of its own, and reads a pipe whose writing end belongs to the
// foreground process and to the supervisor. It runs the command when both have let go of the pipe.
// So the command runs exactly once, whichever of them detaches or is killed. The one that sees
// the job end sends the verdict. Only if neither has is it looked up, since by then the job may
// have been removed.
class OnEnd {
 public:
  // Call it before the supervisor is forked, with one thread and the stop signals blocked.
  static absl::StatusOr<OnEnd> Start(const RunRequest& request, const std::string& job_id);

  // It may be called from any thread, but only once.
  void SendVerdict(const v1::Verdict& verdict) const;
  // The foreground process calls this instead, if it has seen the job end. It copies the command's
  // output to stderr, and returns when the command has ended. A stop signal now kills the caller
  // alone.
  void RunAndShow(const v1::Verdict& verdict);

 private:
  OnEnd() = default;

  pid_t pid_ = 0;
  Fd verdict_pipe_;
  std::string log_path_;
};

// Returns the file in the launcher's state directory that has the command's output. It is there
// only if the command has yet to end, or has printed something that nobody was shown.
std::string OnEndLogPath(const StateDir& state, const std::string& job_id);

}  // namespace muster
