// How tasks and sets of them are written: `worker:3`, `worker:0-3,7`, `ps`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

using TaskRanges = google::protobuf::RepeatedPtrField<v1::TaskRange>;

v1::TaskId MakeTaskId(absl::string_view role, int index);
std::string TaskName(const v1::TaskId& task);
absl::StatusOr<v1::TaskId> ParseTask(absl::string_view text);

// Reads a list such as "ps,worker:0-3,7", in which a bare number or range
// belongs to the role before it. It reads what FormatTasks() writes.
absl::StatusOr<TaskRanges> ParseSelector(absl::string_view text);
// An empty selector matches every task.
bool Matches(const TaskRanges& selector, const v1::TaskId& task);

// "0-3,7" for indices in any order. Past `max_runs` runs it says how many more.
std::string FormatIndices(std::vector<int> indices, int max_runs = 16);
// "ps:0,worker:0-3,7", with the roles in order of first appearance.
std::string FormatTasks(const std::vector<v1::TaskId>& tasks, int max_runs = 16);

}  // namespace muster
