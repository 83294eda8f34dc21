#include "client/agent/host/memory.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "client/agent/host/cgroup.h"
#include "client/keeper/kernel_files.h"

namespace muster {
namespace {

constexpr char kHostCounters[] = "/proc/vmstat";

}  // namespace

OomDetector::OomDetector() : newer_at_(MonotonicNow()) {
  std::vector<std::string> files = CgroupFiles("memory", "memory.oom_control", "memory.events");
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
