// Has the kernel kill a task's processes when their keeper dies, even if nobody else is left.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "base/file.h"
#include "client/keeper/process_tree.h"

namespace muster {

// A lifeline is a pipe whose two ends only the keeper holds. Each end is set, by fcntl(2), to send
// SIGKILL to one process group when the other is closed. That needs no privilege, and the group
// cannot see it. The kernel remembers the group and not its number, so a reused number is safe.
class Lifelines {
 public:
  // Ties the groups of these processes, other than the caller's, and forgets the groups that have
  // ended. Past 256 groups, or an eighth of the limit on open files, it ties no more.
  void Update(const std::vector<Process>& tree);
  // Kills every group that is tied, and frees the descriptors.
  void Cut() { lines_.clear(); }

 private:
  void Tie(pid_t group);

  std::map<pid_t, Pipe> lines_;
};

}  // namespace muster
