#include "tools/run/run_job.h"

#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/signal_reader.h"
#include "base/status.h"
#include "client/signal_policy.h"
#include "tools/run/foreground.h"
#include "tools/run/lifeline.h"
#include "tools/run/supervisor.h"

namespace muster {

absl::StatusOr<int> RunJob(RunRequest request) {
  // A heap for each of gRPC's mostly idle threads would slow the start.
  mallopt(M_ARENA_MAX, 1);
  const auto& mapping = request.plan.common.signal_map();
  const SignalPolicy policy(SignalPolicy::Receiver::kRun, {mapping.begin(), mapping.end()});
  BlockSignals(policy.HeededSignals(IsIgnored));
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  ASSIGN_OR_RETURN(auto ends, Lifeline::MakeEnds());
  ASSIGN_OR_RETURN(Launch prepared, Launch::Prepare(std::move(request)));

  const pid_t supervisor = fork();
  if (supervisor < 0) return ErrnoError("cannot start the job's supervisor");
  if (supervisor == 0) {
    ends.first = {};
    Supervise(prepared, std::move(ends.second));
  }
  ends.second = {};
  // Should the supervisor die, its agents can be waited for.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Neither is ever destroyed: threads use them, and the server is the supervisor's.
  static const Launch* const launch = new Launch(std::move(prepared));
  if (launch->server != nullptr) {
    launch->server->CloseInChild();
    // Until the server speaks there is nothing to see, and the agents need the CPUs.
    pollfd news = {.fd = ends.first.read.get(), .events = POLLIN};
    poll(&news, 1, -1);
  }
  static auto* const foreground =
      new Foreground(*launch, policy, supervisor, std::move(ends.first));
  return foreground->Run();
}

}  // namespace muster
