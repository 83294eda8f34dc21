#include "client/keeper/usage_meter.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kShortestCheckInterval = absl::Milliseconds(100);
constexpr absl::Duration kLongestCheckInterval = absl::Seconds(5);
// The checks take at most this share of one CPU.
constexpr double kLimitCheckLoad = 0.02;
// The same for finding the pages that processes share, which walks all their page tables.
constexpr double kSharedCountLoad = 0.002;

absl::Duration ReapedCpuTime() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return absl::DurationFromTimeval(usage.ru_utime) + absl::DurationFromTimeval(usage.ru_stime);
}

int64_t ResidentMemory(const std::vector<Process>& tree) {
  int64_t total = 0;
  for (const Process& process : tree) total += process.resident_bytes;
  return total;
}

}  // namespace

UsageMeter::UsageMeter(const KeeperContext& context, int64_t limit)
    : context_(context),
      limit_(limit),
      sampled_at_(MonotonicNow()),
      sampled_cpu_time_(ReapedCpuTime()),
      next_check_(limit > 0 ? sampled_at_ + kShortestCheckInterval : absl::InfiniteFuture()) {}

int64_t UsageMeter::MemoryInUse(const std::vector<Process>& tree) {
  const int64_t resident = ResidentMemory(tree);
  if (tree.size() <= 1) return resident;
  const absl::Time began = MonotonicNow();
  const int64_t estimate = resident - counted_again_;
  const bool in_doubt = limit_ > 0 && estimate > limit_;
  if (began < next_count_ && estimate > 0 && !in_doubt) {
    return estimate;
  }
  const int64_t proportional = ProportionalMemory(tree);
  counted_again_ = resident - proportional;
  next_count_ = began + (MonotonicNow() - began) / kSharedCountLoad;
  return proportional;
}

void UsageMeter::Sample(v1::TaskState& state) {
  const std::vector<Process> tree = context_.Tree();
  state.set_memory(MemoryInUse(tree));
  const absl::Time now = MonotonicNow();
  // The kernel counts in ticks of 10 ms, which a short interval would magnify.
  if (now - sampled_at_ < absl::Milliseconds(200)) return;
  absl::Duration cpu_time = ReapedCpuTime();
  for (const Process& process : tree) cpu_time += process.cpu_time;
  const double cpus = absl::FDivDuration(cpu_time - sampled_cpu_time_, now - sampled_at_);
  state.set_cpu_percent(static_cast<float>(100 * std::max(cpus, 0.0)));
  sampled_cpu_time_ = cpu_time;
  sampled_at_ = now;
}

std::string UsageMeter::CheckLimit() {
  const absl::Time began = MonotonicNow();
  if (began < next_check_) return "";
  const std::vector<Process> tree = context_.Tree();
  int64_t used = ResidentMemory(tree);
  // Forked data loaders share most of their parent's pages, which count once.
  if (used > limit_ && tree.size() > 1) used = ProportionalMemory(tree);
  next_check_ = began + std::clamp((MonotonicNow() - began) / kLimitCheckLoad,
                                   kShortestCheckInterval, kLongestCheckInterval);
  if (used <= limit_) return "";
  return absl::StrCat("it held ", HumanBytes(used), ", over its memory limit of ",
                      HumanBytes(limit_));
}

}  // namespace muster
