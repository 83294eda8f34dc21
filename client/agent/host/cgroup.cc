#include "client/agent/host/cgroup.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/keeper/kernel_files.h"

namespace muster {

std::vector<std::string> CgroupFiles(absl::string_view controller, absl::string_view version1,
                                     absl::string_view version2) {
  std::string root = "/sys/fs/cgroup";
  absl::string_view name = version2;
  std::string group;
  const std::string groups = ReadKernelFile("/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // Version 1 may mount several controllers together, with a link under the name of each.
    const std::vector<absl::string_view> controllers = absl::StrSplit(fields[1], ',');
    const bool is_version1 = std::ranges::count(controllers, controller) > 0;
    if (fields[1].empty() || is_version1) group = std::string(fields[2]);
    if (is_version1) {
      absl::StrAppend(&root, "/", controller);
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

std::optional<int64_t> CgroupMemoryLimit() {
  std::optional<int64_t> lowest;
  for (const std::string& file : CgroupFiles("memory", "memory.limit_in_bytes", "memory.max")) {
    if (int64_t limit = 0; absl::SimpleAtoi(ReadKernelFile(file), &limit)) {
      lowest = std::min(limit, lowest.value_or(limit));
    }
  }
  return lowest;
}

std::optional<int> CgroupCpuQuota() {
  std::optional<int> lowest;
  for (const std::string& file : CgroupFiles("cpu", "cpu.cfs_quota_us", "cpu.max")) {
    // Version 2 has "QUOTA PERIOD" in one file. No quota is "max" there, and -1 in version 1.
    std::pair<std::string, std::string> words = absl::StrSplit(ReadKernelFile(file), ' ');
    int64_t quota = 0;
    if (!absl::SimpleAtoi(words.first, &quota) || quota <= 0) continue;
    if (absl::string_view stem = file; absl::ConsumeSuffix(&stem, "quota_us")) {
      words.second = ReadKernelFile(absl::StrCat(stem, "period_us"));
    }
    int64_t period = 0;
    if (!absl::SimpleAtoi(words.second, &period) || period <= 0) continue;
    const int cpus = static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX));
    lowest = std::min(cpus, lowest.value_or(cpus));
  }
  return lowest;
}

}  // namespace muster
