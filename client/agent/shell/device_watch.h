#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/agent/host/host_resources.h"
#include "client/agent/shell/core_access.h"

namespace muster {

// Locks devices for the agent's core, and keeps what the server knows of them fresh.
//
// The GPUs are surveyed before each attempt that uses them, so that no task starts on one that was
// taken or lost while the agent waited. While any GPU is busy they are also surveyed now and then,
// so that the job learns when it is free. Under --wait-free they are surveyed at once when another
// job releases one. nvidia-smi runs on a thread of this object's own. All
// methods belong to the loop's thread, and what the constructor is given must outlive the object.
class DeviceWatch {
 public:
  using GpuSurvey = absl::StatusOr<std::vector<Gpu>>;

  // `notify` takes a line for the user, and gets each only once.
  DeviceWatch(EventLoop& loop, const CoreAccess& core, HostResources& host,
              std::function<void(const std::string&)> notify);

  // Call it once the job is known.
  void Start();
  // Starts no more surveys, and ignores those under way.
  void Stop() { stopped_ = true; }
  // These two apply the AgentEffects of the same names.
  void LockDevices();
  void CheckGpus();
  // Surveys the GPUs for someone else. If an attempt follows at once, it needs no survey of its
  // own.
  void SurveyAhead(std::function<void(const GpuSurvey&)> then);

 private:
  void SurveyGpus(std::function<void(const GpuSurvey&)> then);
  void PostSurvey(bool ahead, std::function<void(const GpuSurvey&)> then);
  void TakeSurvey(const GpuSurvey& survey, bool tasks_may_run);
  void SurveyForProposal(int64_t proposal, int tries_left);
  void HoldAndAnswer();
  void SchedulePoll();
  void Poll();
  bool IsPlaced() const;
  void ReportChanges();
  void WatchOthersLocks();
  void NotifyOnce(const std::string& text);
  void NotifyOfUnusableGpus();

  EventLoop& loop_;
  const CoreAccess& core_;
  HostResources& host_;
  const std::function<void(const std::string&)> notify_;
  std::set<std::string> notified_;

  // The inventory that the server has, or is about to get.
  v1::Inventory reported_;
  // The proposal that waits for a survey, or 0.
  int64_t pending_proposal_ = 0;
  EventLoop::Subscription retry_timer_;
  absl::Duration poll_interval_;
  EventLoop::Subscription poll_timer_;
  bool polling_ = false;
  std::set<std::string> locked_by_others_;
  EventLoop::Subscription lock_timer_;
  bool stopped_ = false;
  // Only `surveyor_` uses these: its last result, and until when that may serve once more.
  GpuSurvey last_survey_;
  absl::Time last_survey_until_ = absl::InfinitePast();
  WorkQueue surveyor_;
};

}  // namespace muster
