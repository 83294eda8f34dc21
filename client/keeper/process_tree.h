// Processes and their descendants, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/process_ids.h"

namespace muster {

struct Process {
  pid_t pid = 0;
  std::string name;
  // The letter that ps shows, such as 'D' for uninterruptible sleep.
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  // This includes the children that it has waited for.
  absl::Duration cpu_time;
  int64_t resident_bytes = 0;
  // Bit N-1 stands for signal N, up to 31.
  uint64_t ignored_signals = 0;
};

// Reads the text of /proc/PID/stat.
std::optional<Process> ParseProcess(absl::string_view stat);
// Returns nothing if the process is gone.
std::optional<Process> ReadProcess(pid_t pid);

// Reads each process that DescendantIds() lists.
std::vector<Process> Descendants(pid_t root);

// Sends SIGKILL to the processes and their groups, other than the caller's. The
// group catches one that keeps forking and exiting.
void KillProcesses(const std::vector<Process>& processes, absl::string_view why);
// Returns a text such as "pid 7 (python, state D) outlived SIGKILL".
std::string DescribeSurvivors(const std::vector<Process>& processes);

// Returns resident bytes, with a page that several processes share split among them. It
// walks their page tables, so it is slow for a large tree.
int64_t ProportionalMemory(const std::vector<Process>& processes);

}  // namespace muster
