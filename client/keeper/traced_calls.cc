#include "client/keeper/traced_calls.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/signals.h"

namespace muster {

void SendSignal(pid_t target, int signal, absl::string_view why) {
  VLOG(1) << "sending " << SignalName(signal) << (target < 0 ? " to group " : " to pid ")
          << std::abs(target) << " because " << why;
  // A target that has just ended needs no signal, and one that survives is reported later.
  kill(target, signal);
}

pid_t ReapChild(pid_t pid, int* status, int options) {
  int result = 0;
  const pid_t reaped = waitpid(pid, &result, options);
  VLOG_IF(1, reaped > 0) << "reaped pid " << reaped << ", which "
                         << (WIFEXITED(result)
                                 ? absl::StrCat("exited with code ", WEXITSTATUS(result))
                                 : absl::StrCat("was killed by ", SignalName(WTERMSIG(result))));
  if (status != nullptr) *status = result;
  return reaped;
}

}  // namespace muster
