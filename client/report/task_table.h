// The table of tasks in `muster status`.
#pragma once

#include <limits>
#include <string>

#include "client/report/style.h"
#include "muster/v1/job.pb.h"
#include "proto/tasks.h"

namespace muster {

// With this as `most_rows`, nothing is left out, not even a column on a narrow terminal.
inline constexpr int kEveryRow = std::numeric_limits<int>::max();

// Returns a row for each task that `selector` matches, in order, if that takes no more
// than `most_rows`. Otherwise tasks with an anomaly come first, and the others share a
// row for each role and state.
std::string FormatTaskTable(const v1::JobStatus& job, const TaskRanges& selector, int most_rows,
                            const Style& style);

// Returns a state such as "running", "exit 7", "SIGKILL" or "stopped".
std::string TaskStateName(const v1::TaskStatus& task);
// The same, but "unknown" for a task that has not ended and whose state may be out of date.
std::string TaskStateName(const v1::JobStatus& job, const v1::TaskStatus& task);
// Returns such a state as it reads after a number of tasks: "running", but "with exit 7".
std::string StateAfterCount(const std::string& state);

}  // namespace muster
