// Processes and their descendants, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// How long a process may outlive SIGKILL before it is named and left behind.
inline constexpr double kKillPatienceS = 10;
// How often a tree that is being killed is searched for new members.
inline constexpr double kKillRoundS = 0.02;

struct Process {
  pid_t pid = 0;
  std::string name;
  // As ps shows it, such as 'D' for uninterruptible sleep.
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  // With the children that it has waited for.
  double cpu_s = 0;
  int64_t resident = 0;
  // Bit N-1 stands for signal N, up to 31.
  uint64_t ignored_signals = 0;
};

// Reads the text of /proc/PID/stat.
std::optional<Process> ParseProcess(absl::string_view stat);

// Everything below `root`, parents first. It is no snapshot: a process that forks
// or ends meanwhile may hide another until the next call.
std::vector<Process> Descendants(pid_t root);
// The same for a kernel that does not list children. It reads every process.
std::vector<Process> DescendantsByScan(pid_t root);

// Sends SIGKILL to the processes and their groups, other than the caller's. The
// group catches one that keeps forking and exiting.
void KillProcesses(const std::vector<Process>& processes);
// "pid 7 (python, state D) outlived SIGKILL".
std::string DescribeSurvivors(const std::vector<Process>& processes);

// Resident bytes, with a page that several processes share split among them. It
// walks their page tables, so it is slow for a large tree.
int64_t ProportionalMemory(const std::vector<Process>& processes);

}  // namespace muster
