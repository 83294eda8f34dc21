#include "client/keeper/usage_meter.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr double kLimitCheckS = 0.1;
// The checks take at most this share of one CPU.
constexpr double kLimitCheckLoad = 0.02;

double ReapedCpuSeconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
}

int64_t ResidentMemory(const std::vector<Process>& tree) {
  int64_t total = 0;
  for (const Process& process : tree) total += process.resident;
  return total;
}

}  // namespace

UsageMeter::UsageMeter(const Post& post, int64_t limit)
    : post_(post),
      limit_(limit),
      sampled_at_(MonotonicSeconds()),
      cpu_s_(ReapedCpuSeconds()),
      next_check_(limit > 0 ? sampled_at_ + kLimitCheckS : kNever) {}

void UsageMeter::Sample(v1::TaskState& state) {
  const std::vector<Process> tree = post_.Tree();
  state.set_memory(ResidentMemory(tree));
  const double now = MonotonicSeconds();
  // The kernel counts in ticks of 10 ms, which a short interval would magnify.
  if (now - sampled_at_ < 0.2) return;
  double cpu_s = ReapedCpuSeconds();
  for (const Process& process : tree) cpu_s += process.cpu_s;
  state.set_cpu_percent(
      static_cast<float>(100 * std::max(cpu_s - cpu_s_, 0.0) / (now - sampled_at_)));
  cpu_s_ = cpu_s;
  sampled_at_ = now;
}

std::string UsageMeter::CheckLimit() {
  const double began = MonotonicSeconds();
  if (began < next_check_) return "";
  const std::vector<Process> tree = post_.Tree();
  int64_t used = ResidentMemory(tree);
  // Forked data loaders share most of their parent's pages, which count once.
  if (used > limit_ && tree.size() > 1) used = ProportionalMemory(tree);
  next_check_ =
      began + std::clamp((MonotonicSeconds() - began) / kLimitCheckLoad, kLimitCheckS, 5.0);
  if (used <= limit_) return "";
  return absl::StrCat("it held ", HumanBytes(used), ", over its memory limit of ",
                      HumanBytes(limit_));
}

}  // namespace muster
