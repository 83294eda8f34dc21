#include "client/agent/shell/gpu_meter.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "base/process_ids.h"
#include "base/status.h"
#include "client/agent/host/gpus.h"

namespace muster {
namespace {

constexpr absl::Duration kFirstGpuMeasurement = absl::Seconds(2);
constexpr absl::Duration kGpuMeasurementInterval = absl::Seconds(10);
constexpr absl::Duration kLongestIdleGpuInterval = absl::Minutes(2);

// Gives each task that has no GPUs those on which its processes are.
absl::Status FindGpusByProcess(std::map<int, GpuMeter::Task>& tasks) {
  if (std::ranges::none_of(tasks, [](const auto& task) { return task.second.gpus.empty(); })) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const auto pids_by_gpu, ListGpuProcessIds());
  for (auto& [slot, task] : tasks) {
    if (!task.gpus.empty() || pids_by_gpu.empty()) continue;
    const std::vector<pid_t> own = DescendantIds(task.keeper);
    for (const auto& [uuid, pids] : pids_by_gpu) {
      if (std::ranges::find_first_of(own, pids) != own.end()) task.gpus.push_back(uuid);
    }
  }
  return absl::OkStatus();
}

// Returns the use by slot, of the tasks that have a GPU which tells it.
absl::StatusOr<std::map<int, v1::GpuUse>> MeasureGpusOfTasks(std::map<int, GpuMeter::Task> tasks) {
  RETURN_IF_ERROR(FindGpusByProcess(tasks));
  std::erase_if(tasks, [](const auto& task) { return task.second.gpus.empty(); });
  std::map<int, v1::GpuUse> uses;
  if (tasks.empty()) return uses;
  ASSIGN_OR_RETURN(const auto use_by_gpu, MeasureGpus());
  for (const auto& [slot, task] : tasks) {
    float count = 0;
    for (const std::string& uuid : task.gpus) {
      const auto gpu = use_by_gpu.find(uuid);
      if (gpu == use_by_gpu.end()) continue;
      v1::GpuUse& use = uses[slot];
      ++count;
      use.set_percent(use.percent() + (gpu->second.percent() - use.percent()) / count);
      use.set_memory(use.memory() + gpu->second.memory());
    }
  }
  return uses;
}

}  // namespace

void GpuMeter::Watch(int slot, Task task) {
  if (!has_nvidia_smi_) return;
  if (tasks_.empty()) {
    idle_interval_ = kFirstGpuMeasurement;
    if (!measuring_) timer_ = loop_.After(kFirstGpuMeasurement, [this] { Measure(); });
  }
  tasks_[slot] = std::move(task);
}

void GpuMeter::Measure() {
  if (tasks_.empty()) return;
  measuring_ = true;
  thread_->Post([this, tasks = tasks_] {
    loop_.Post([this, uses = MeasureGpusOfTasks(tasks)] { OnMeasured(uses); });
  });
}

void GpuMeter::OnMeasured(const absl::StatusOr<std::map<int, v1::GpuUse>>& uses) {
  measuring_ = false;
  if (absl::IsNotFound(uses.status())) {
    has_nvidia_smi_ = false;
    thread_.reset();
    return;
  }
  VLOG_IF(1, !uses.ok()) << "cannot measure the GPUs: " << uses.status();
  for (const auto& [slot, task] : tasks_) {
    const bool known = uses.ok() && uses->contains(slot);
    core_().GpuUseMeasured(slot, known ? &uses->at(slot) : nullptr);
  }
  // An nvidia-smi that hangs in the driver cannot be killed, so no more are started in this
  // attempt.
  if (absl::IsDeadlineExceeded(uses.status())) return;
  const bool idle = !uses.ok() || uses->empty();
  if (idle) idle_interval_ = std::min(2 * idle_interval_, kLongestIdleGpuInterval);
  timer_ = loop_.After(idle ? idle_interval_ : kGpuMeasurementInterval, [this] { Measure(); });
}

}  // namespace muster
