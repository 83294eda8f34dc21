// The process that the user started as `muster run`. It only shows the job and
// passes on signals and stdin, so it may be suspended or blocked without harm.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/client.h"
#include "client/logs/renderer.h"
#include "client/logs/viewer.h"
#include "client/signal_policy.h"
#include "tools/run/launch.h"
#include "tools/run/lifeline.h"
#include "tools/run/narrator.h"

namespace muster {

// Its loop never blocks on a write or a call: other threads make those, and they
// use it until the process exits.
class Foreground {
 public:
  // The signals that `policy` takes must be blocked.
  Foreground(const Launch& launch, SignalPolicy policy, pid_t supervisor, Pipe lifeline);

  // Returns when nothing of the job is left, or it is detached, and all is said.
  absl::StatusOr<int> Run();

 private:
  // Runs `work` on another thread, and the loop until that is done, which it tells,
  // or until `unless`.
  bool Await(std::function<void()> work, const std::function<bool()>& unless);

  absl::Status CreateJob();
  void WatchJob();
  void OnStatus(const v1::JobStatus& job);
  void OnSupervisorFrame(FrameKind kind, const std::string& payload);
  void OnSignal(int signal);
  void Stop(const v1::StopJobRequest& request);
  void ShowOutput();
  void OnOutputEnd(const absl::Status& status);
  // Such as "muster logs ID".
  std::string Hint(absl::string_view command) const;

  int Detach();
  absl::StatusOr<v1::Verdict> OutliveSupervisor();
  void FinishOutput(v1::Verdict& verdict);
  absl::StatusOr<std::string> ConcludeDryRun();
  // Lets the supervisor go, and waits until it has only to exit. A further stop signal
  // ends the wait.
  void DismissSupervisor();
  // Does that, and returns its status as a shell reports it.
  int AwaitSupervisor();
  int ReapSupervisor();
  void Conclude(const v1::Verdict& verdict, const std::string& report);

  const Launch& launch_;
  const pid_t supervisor_;
  EventLoop loop_;
  SignalPolicy policy_;
  SignalWatch signals_;
  Lifeline lifeline_;
  Renderer renderer_;
  Narrator narrator_;
  const Client client_;
  Viewer viewer_;
  WorkQueue calls_;

  // Why the embedded server did not start.
  std::string server_error_;
  std::vector<pid_t> leaving_agents_;
  // The tasks have been placed.
  bool started_ = false;
  std::optional<v1::Verdict> verdict_;
  bool showing_output_ = false;
  EventLoop::Subscription stdout_closed_;
  // The user has asked to wait no longer.
  bool impatient_ = false;
};

}  // namespace muster
