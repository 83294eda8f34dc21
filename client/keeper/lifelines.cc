#include "client/keeper/lifelines.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <set>
#include <utility>

#include "base/diagnostics.h"
#include "base/process.h"

namespace muster {
namespace {

constexpr rlim_t kMostLifelines = 256;
// A lifeline takes two descriptors, and three quarters of the limit stay free.
constexpr rlim_t kFilesPerLifeline = 8;

}  // namespace

void Lifelines::Tie(pid_t group) {
  if (!lines_.contains(group)) {
    const rlim_t most = std::min(kMostLifelines, OpenFileLimit().rlim_cur / kFilesPerLifeline);
    if (lines_.size() >= most) return;
    absl::StatusOr<Pipe> pipe = MakePipe();
    LOG_IF_ERROR(pipe.status());
    if (!pipe.ok()) return;
    lines_[group] = *std::move(pipe);
  }
  // The kernel closes a dead process's descriptors in no promised order, so both ends are set.
  for (const int end : {lines_[group].read.get(), lines_[group].write.get()}) {
    // This fails only for a group that has just ended.
    fcntl(end, F_SETOWN, -group);
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

void Lifelines::Update(const std::vector<Process>& tree) {
  std::erase_if(lines_, [](const auto& line) {
    const auto& [group, pipe] = line;
    if (kill(-group, 0) == 0 || errno != ESRCH) return false;
    // Closing an end would otherwise send the signal.
    for (const int end : {pipe.read.get(), pipe.write.get()}) fcntl(end, F_SETFL, 0);
    return true;
  });
  std::set<pid_t> seen = {0, 1, getpgrp()};
  for (const Process& process : tree) {
    if (seen.insert(process.group).second) Tie(process.group);
  }
}

}  // namespace muster
