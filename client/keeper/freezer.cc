#include "client/keeper/freezer.h"

#include <csignal>
#include <vector>

namespace muster {

// A signal fails only if its process has just ended, or is another user's and beyond any signal.
void Freezer::Freeze() {
  // A process may fork between the listing and its signal.
  for (bool found_more = true; found_more;) {
    found_more = false;
    for (const Process& process : context_.Tree()) {
      if (process.state == 'T' || kill(process.pid, SIGSTOP) != 0) continue;
      found_more |= frozen_.insert(process.pid).second;
    }
  }
}

// Children go first, so that a shell with job control never finds one of them stopped.
void Freezer::Thaw() {
  const std::vector<Process> tree = context_.Tree();
  for (auto process = tree.rbegin(); process != tree.rend(); ++process) {
    if (frozen_.contains(process->pid)) kill(process->pid, SIGCONT);
  }
  frozen_.clear();
}

}  // namespace muster
