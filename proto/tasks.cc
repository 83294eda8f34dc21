#include "proto/tasks.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/shape.h"

namespace muster {
namespace {

bool ParseIndex(absl::string_view text, int& index) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isdigit) &&
         absl::SimpleAtoi(text, &index);
}

// "3" or "0-3".
bool ParseIndexRange(absl::string_view text, v1::TaskRange& range) {
  const size_t dash = text.find('-');
  int first = 0;
  int last = 0;
  if (!ParseIndex(text.substr(0, dash), first)) return false;
  if (!ParseIndex(dash == absl::string_view::npos ? text : text.substr(dash + 1), last)) {
    return false;
  }
  range.set_first(first);
  range.set_last(last);
  return first <= last;
}

}  // namespace

v1::TaskId MakeTaskId(absl::string_view role, int index) {
  v1::TaskId task;
  task.set_role(std::string(role));
  task.set_index(index);
  return task;
}

std::string TaskName(const v1::TaskId& task) {
  return absl::StrCat(task.role(), ":", task.index());
}

absl::StatusOr<v1::TaskId> ParseTask(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  int index = 0;
  if (!CheckRoleName(parts.first).ok() || !ParseIndex(parts.second, index)) {
    return InvalidArgument(Quoted(text), " is not a task; write it like worker:0");
  }
  return MakeTaskId(parts.first, index);
}

absl::StatusOr<TaskRanges> ParseSelector(absl::string_view text) {
  TaskRanges selector;
  absl::string_view role;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    v1::TaskRange& range = *selector.Add();
    bool valid = true;
    if (!item.empty() && absl::ascii_isdigit(item[0])) {
      valid = ParseIndexRange(item, range);
    } else {
      const size_t colon = item.find(':');
      role = item.substr(0, colon);
      if (colon != absl::string_view::npos) valid = ParseIndexRange(item.substr(colon + 1), range);
    }
    if (!valid || !CheckRoleName(role).ok()) {
      return InvalidArgument(Quoted(text),
                             " does not name tasks; write it like worker, worker:0 or "
                             "ps,worker:0-3,7");
    }
    range.set_role(std::string(role));
  }
  return selector;
}

bool Matches(const TaskRanges& selector, const v1::TaskId& task) {
  return selector.empty() ||
         std::any_of(selector.begin(), selector.end(), [&](const v1::TaskRange& range) {
           return range.role() == task.role() && range.first() <= task.index() &&
                  (!range.has_last() || task.index() <= range.last());
         });
}

std::string FormatIndices(std::vector<int> indices, int max_runs) {
  std::sort(indices.begin(), indices.end());
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  std::string text;
  size_t first = 0;
  for (int runs = 0; first < indices.size() && runs < max_runs; ++runs) {
    size_t last = first;
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    absl::StrAppend(&text, runs == 0 ? "" : ",", indices[first]);
    if (last > first) absl::StrAppend(&text, "-", indices[last]);
    first = last + 1;
  }
  if (first < indices.size()) absl::StrAppend(&text, " and ", indices.size() - first, " more");
  return text;
}

std::string FormatTasks(const std::vector<v1::TaskId>& tasks, int max_runs) {
  std::vector<std::pair<std::string, std::vector<int>>> roles;
  for (const v1::TaskId& task : tasks) {
    auto role = std::find_if(roles.begin(), roles.end(),
                             [&](const auto& known) { return known.first == task.role(); });
    if (role == roles.end()) role = roles.insert(role, {task.role(), {}});
    role->second.push_back(task.index());
  }
  return absl::StrJoin(roles, ",", [&](std::string* text, const auto& role) {
    absl::StrAppend(text, role.first, ":", FormatIndices(role.second, max_runs));
  });
}

}  // namespace muster
