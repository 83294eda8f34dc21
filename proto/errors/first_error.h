// Picks, from a task's output, the error that ended the task. An agent does that for its tasks, and
// the server for a task that brings only the end of its stderr.
#pragma once

#include <vector>

#include "absl/time/time.h"
#include "proto/errors/printed_errors.h"

namespace muster {

// Returns the first fatal error in the streams. It passes over errors that the task survived, and
// over those that only followed: a nested launcher's, a crash dump, a failure to clean up. The kind
// is NONE if there is no such error. `now` is on the clock of the streams' times.
v1::TaskError FindFirstError(const std::vector<PrintedText>& streams, absl::Time now,
                             const UserPatterns& user_patterns);

// Does the same for text whose times are not known.
v1::TaskError FindFirstError(std::string text);

// Whether the error tells of trouble with a peer, which another task may have caused.
bool ConcernsPeer(const v1::TaskError& error);

}  // namespace muster
