// Lists threads and descendants, as /proc shows them. A process may end at any moment, so a file
// that cannot be read gives an empty result, and is no error.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// The text of /proc/PID/stat, split into its fields. It points into that text.
struct StatLine {
  // Returns nothing unless the text has the form of such a file.
  static std::optional<StatLine> Parse(absl::string_view text);

  // Returns a field by its number in proc(5), from 4 on. One that is missing or negative is 0.
  uint64_t Field(size_t number) const;
  pid_t parent() const { return static_cast<pid_t>(Field(4)); }

  pid_t pid = 0;
  absl::string_view name;
  // The letter that ps shows, such as 'D' for uninterruptible sleep.
  char state = '?';
  // The state comes first.
  std::vector<absl::string_view> fields;
};

std::vector<pid_t> AllProcessIds();
std::vector<pid_t> ThreadsOf(pid_t pid);

// Returns the first `most` processes below `root`, parents first. It is no snapshot: a process that
// forks or ends meanwhile may hide another until the next call.
std::vector<pid_t> DescendantIds(pid_t root, size_t most = SIZE_MAX);
// Is what DescendantIds() does on a kernel that does not list children. It reads every process.
std::vector<pid_t> DescendantIdsByScan(pid_t root, size_t most = SIZE_MAX);

}  // namespace muster
