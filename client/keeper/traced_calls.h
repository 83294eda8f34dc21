// Sends signals and reaps children, with a line of diagnostics for each.
#pragma once

#include <sys/types.h>

#include "absl/strings/string_view.h"

namespace muster {

// As in kill(2), a negative `target` is a process group. `why` completes "because ...".
void SendSignal(pid_t target, int signal, absl::string_view why);

// Does what waitpid(2) does. `status` may be null.
pid_t ReapChild(pid_t pid, int* status, int options);

}  // namespace muster
