#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/agent/shell/core_access.h"
#include "muster/v1/usage.pb.h"

namespace muster {

// Tells the agent's core how busy each task's GPUs are, from nvidia-smi every few seconds. That
// runs on a thread of this object's own. All methods belong to the loop's thread, and what the
// constructor is given must outlive the object.
class GpuMeter {
 public:
  struct Task {
    pid_t keeper = 0;
    // The UUIDs of the GPUs that it was given. Without any, its GPUs are those on which the driver
    // lists one of its processes.
    std::vector<std::string> gpus;
  };

  GpuMeter(EventLoop& loop, const CoreAccess& core) : loop_(loop), core_(core) {}

  void Watch(int slot, Task task);
  void Forget(int slot) { tasks_.erase(slot); }

 private:
  void Measure();
  void OnMeasured(const absl::StatusOr<std::map<int, v1::GpuUse>>& uses);

  EventLoop& loop_;
  const CoreAccess& core_;
  std::map<int, Task> tasks_;
  EventLoop::Subscription timer_;
  // It grows while no task is found to use a GPU.
  absl::Duration idle_interval_;
  bool measuring_ = false;
  bool has_nvidia_smi_ = true;
  std::optional<WorkQueue> thread_{std::in_place};
};

}  // namespace muster
