#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/agent/health/check_command.h"
#include "client/agent/health/host_checks.h"
#include "client/agent/host/host_resources.h"
#include "client/agent/shell/device_watch.h"

namespace muster {

// Returns how long an agent with this plan may take to answer a health check.
absl::Duration LongestHealthCheck(const AgentPlan& plan);

// Checks the agent's host when the server asks: its directories and network ports, then its GPUs,
// and then with the user's command. Each step has a deadline, and none blocks the loop, to whose
// thread all methods belong. What the constructor is given by reference must outlive the object.
class HealthWatch {
 public:
  HealthWatch(EventLoop& loop, const AgentPlan& plan, HostResources& host, DeviceWatch& devices,
              std::function<void(v1::Health)> on_answer);

  // `check` is as in AgentOrder.health_check. If one is under way, this one follows it.
  void Check(int64_t check);
  // Gives up any check that is under way, and starts no more. Stop the DeviceWatch too.
  void Stop();

 private:
  void Begin();
  void CheckFiles();
  // Runs on `file_thread_`.
  std::vector<std::string> FindFileFaults();
  void OnFilesHang();
  void CheckGpus(int tries_left);
  void OnGpusSurveyed(const DeviceWatch::GpuSurvey& survey, int tries_left);
  void RunCommand();
  void Answer(bool unfit);

  EventLoop& loop_;
  HostResources& host_;
  DeviceWatch& devices_;
  const std::function<void(v1::Health)> on_answer_;
  const absl::Duration file_timeout_;
  std::optional<CheckCommand> command_;

  // The numbers of the check under way and of the one that follows. Each is 0 if there is none.
  int64_t current_ = 0;
  int64_t next_ = 0;
  bool first_check_ = true;
  bool stopped_ = false;
  std::vector<std::string> faults_;
  // It is active while a step waits, for a thread or for its next try.
  EventLoop::Subscription step_timer_;
  GpuCheck gpu_check_;

  // The path of each directory, and then a name for the InfiniBand check.
  std::vector<std::string> file_names_;
  // The place in `file_names_` of what `file_thread_` is looking at.
  std::atomic<size_t> file_in_check_ = 0;
  bool file_thread_busy_ = false;
  bool awaits_files_ = false;
  // Only `file_thread_` uses these two.
  std::deque<DirectoryCheck> directories_;
  InfinibandCheck infiniband_;
  WorkQueue file_thread_;
};

}  // namespace muster
