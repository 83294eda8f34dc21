#include "client/agent/host/memory.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/text.h"
#include "client/keeper/kernel_files.h"

namespace muster {
namespace {

constexpr char kHostCounters[] = "/proc/vmstat";

// Returns the paths of a memory controller's file, named as in version 1 and 2, from this
// process's group up to the root. A container may see only some of them.
std::vector<std::string> MemoryFiles(absl::string_view version1, absl::string_view version2) {
  absl::string_view root = "/sys/fs/cgroup";
  absl::string_view name = version2;
  std::string group;
  const std::string groups = ReadKernelFile("/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty() || fields[1] == "memory") group = std::string(fields[2]);
    if (fields[1] == "memory") {
      root = "/sys/fs/cgroup/memory";
      name = version1;
      break;
    }
  }
  std::vector<std::string> files;
  for (; group.size() > 1 && group[0] == '/'; group.resize(group.rfind('/'))) {
    files.push_back(absl::StrCat(root, group, "/", name));
  }
  files.push_back(absl::StrCat(root, "/", name));
  return files;
}

}  // namespace

std::optional<int64_t> CgroupMemoryLimit() {
  std::optional<int64_t> lowest;
  for (const std::string& file : MemoryFiles("memory.limit_in_bytes", "memory.max")) {
    if (int64_t limit = 0; absl::SimpleAtoi(ReadKernelFile(file), &limit)) {
      lowest = std::min(limit, lowest.value_or(limit));
    }
  }
  return lowest;
}

OomDetector::OomDetector() : newer_at_(MonotonicNow()) {
  std::vector<std::string> files = MemoryFiles("memory.oom_control", "memory.events");
  files.emplace_back(kHostCounters);
  for (std::string& file : files) {
    file_ = std::move(file);
    if (const std::optional<int64_t> count = Count()) {
      older_ = newer_ = *count;
      return;
    }
  }
}

std::optional<int64_t> OomDetector::Count() const {
  return FindCounter(ReadKernelFile(file_), "oom_kill");
}

void OomDetector::ForgetOldKills() {
  if (MonotonicNow() < newer_at_ + absl::Minutes(1)) return;
  older_ = std::exchange(newer_, Count().value_or(newer_));
  newer_at_ = MonotonicNow();
}

std::string OomDetector::Evidence() const {
  const int64_t kills = Count().value_or(0) - older_;
  if (kills <= 0) return "";
  return absl::StrCat("the kernel counted ", Plural(kills, "out-of-memory kill"),
                      file_ == kHostCounters ? " on this host" : " in its cgroup");
}

}  // namespace muster
