#include "client/keeper/leftovers.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/process_ids.h"
#include "client/keeper/keeper.h"
#include "client/keeper/process_tree.h"
#include "client/keeper/traced_calls.h"

namespace muster {
namespace {

// From its lowest bit up, a mark is the keeper's pid or 0 for an agent, a hash of the job, and a
// bit that no real limit has. The highest bit is clear, unlike that of "unlimited".
using Mark = uint64_t;
constexpr int kMarkPidBits = 22;
constexpr Mark kMarkBit = Mark{1} << 62;
constexpr absl::Duration kKeeperPollInterval = absl::Milliseconds(50);

Mark AgentMark(absl::string_view job) {
  const Mark hash = std::hash<std::string_view>()({job.data(), job.size()});
  return kMarkBit | ((hash << kMarkPidBits) & (kMarkBit - 1));
}

Mark AgentMarkOf(Mark mark) { return mark >> kMarkPidBits << kMarkPidBits; }

// Returns 0 for a process that has ended, or runs as another user or group.
Mark MarkOf(pid_t pid) {
  rlimit limit{};
  return prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0 ? limit.rlim_cur : 0;
}

void SetOwnMark(Mark mark) {
  rlimit limit{};
  PCHECK(getrlimit(RLIMIT_LOCKS, &limit) == 0);
  limit.rlim_cur = mark;
  PLOG_IF(WARNING, setrlimit(RLIMIT_LOCKS, &limit) != 0) << "cannot mark the tasks' processes";
}

bool IsLiveKeeper(const std::optional<Process>& process) {
  return process && process->name == kKeeperName && process->state != 'Z';
}

// Says whether the keeper that a mark names may be alive although a census has not found it. Its
// mark cannot be read if its task has changed to the caller's user or group, and /proc may hide it.
bool KeeperMayBeHidden(Mark mark) {
  const auto keeper = static_cast<pid_t>(mark - AgentMarkOf(mark));
  if (const std::optional<Process> process = ReadProcess(keeper)) {
    return IsLiveKeeper(process) && MarkOf(keeper) == 0;
  }
  return kill(keeper, 0) == 0 || errno != ESRCH;
}

// What one pass over all processes has found of a job.
struct Census {
  std::map<pid_t, Mark> without_keeper;
  std::vector<pid_t> keepers_without_agent;
};

Census TakeCensus(Mark agent_mark) {
  Census census;
  // The caller may itself run below a keeper that is outside its PID namespace.
  std::set<Mark> kept = {agent_mark, MarkOf(getpid())};
  for (const pid_t pid : AllProcessIds()) {
    const Mark mark = MarkOf(pid);
    if (AgentMarkOf(mark) != agent_mark) continue;
    census.without_keeper[pid] = mark;
    const std::optional<Process> process = ReadProcess(pid);
    if (!IsLiveKeeper(process)) continue;
    kept.insert(mark);
    if (AgentMarkOf(MarkOf(process->parent)) != agent_mark) {
      census.keepers_without_agent.push_back(pid);
    }
  }
  std::erase_if(census.without_keeper, [&](const auto& one) {
    return kept.contains(one.second) || KeeperMayBeHidden(one.second);
  });
  return census;
}

// Returns the keepers that have no agent.
std::vector<pid_t> KillWhatHasNoKeeper(Mark agent_mark) {
  // A pass may miss a keeper that starts meanwhile, and yet see its task. So a mark counts as
  // abandoned only when a second pass finds no keeper either.
  std::set<Mark> abandoned;
  std::set<pid_t> killed;
  while (true) {
    const Census census = TakeCensus(agent_mark);
    bool settled = true;
    for (const auto& [pid, mark] : census.without_keeper) {
      if (killed.contains(pid)) continue;
      settled = false;
      if (!abandoned.contains(mark) || MarkOf(pid) != mark) continue;
      SendSignal(pid, SIGKILL, "its keeper is dead");
      killed.insert(pid);
    }
    for (const auto& [pid, mark] : census.without_keeper) abandoned.insert(mark);
    if (!settled) continue;
    for (const pid_t keeper : census.keepers_without_agent) {
      SendSignal(keeper, SIGCONT, "its agent is dead");
    }
    return census.keepers_without_agent;
  }
}

}  // namespace

void MarkAsAgent(absl::string_view job) { SetOwnMark(AgentMark(job)); }

void MarkAsKeeper() {
  const Mark inherited = MarkOf(getpid());
  if (inherited / kMarkBit == 1) SetOwnMark(AgentMarkOf(inherited) | getpid());
}

void KillLeftovers(absl::string_view job) { KillWhatHasNoKeeper(AgentMark(job)); }

void ClearAfterDeadAgent(absl::string_view job) {
  while (true) {
    const std::vector<pid_t> keepers = KillWhatHasNoKeeper(AgentMark(job));
    if (keepers.empty()) return;
    while (std::ranges::all_of(keepers, IsLiveKeeper, ReadProcess)) {
      absl::SleepFor(kKeeperPollInterval);
    }
  }
}

}  // namespace muster
