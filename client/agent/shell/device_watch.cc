#include "client/agent/shell/device_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// The driver may still list the last attempt's processes, or their memory, for a moment.
constexpr int kSurveysOfKeptGpus = 4;
constexpr absl::Duration kSurveyRetryDelay = absl::Seconds(1);
// The interval doubles from the first to the second.
constexpr absl::Duration kFirstGpuPoll = absl::Seconds(1);
constexpr absl::Duration kSlowestGpuPoll = absl::Seconds(15);
constexpr size_t kMostGpusNamed = 4;

bool IsFreeDevice(const v1::Device& device) { return device.busy().empty(); }

bool NamesGpus(const v1::Placement& placement) {
  return std::ranges::any_of(placement.assignments(),
                             [](const v1::Assignment& task) { return !task.devices().empty(); });
}

}  // namespace

DeviceWatch::DeviceWatch(EventLoop& loop, const CoreAccess& core, HostResources& host,
                         std::function<void(const std::string&)> notify)
    : loop_(loop),
      core_(core),
      host_(host),
      notify_(std::move(notify)),
      reported_(host.offer.inventory()),
      poll_interval_(kFirstGpuPoll) {}

void DeviceWatch::Start() {
  NotifyOfUnusableGpus();
  SchedulePoll();
}

void DeviceWatch::SurveyGpus(std::function<void(const GpuSurvey&)> then) {
  if (stopped_) return;
  surveyor_.Post([this, then = std::move(then)] {
    loop_.Post([this, then, survey = ListGpus(/*visible=*/nullptr)] {
      if (!stopped_) then(survey);
    });
  });
}

void DeviceWatch::TakeSurvey(const GpuSurvey& survey, bool tasks_may_run) {
  VLOG(1) << "surveyed the GPUs: " << survey.status();
  host_.devices.Update(survey, tasks_may_run);
  host_.facts.gpu_mask_entries = host_.devices.MaskEntries();
  NotifyOfUnusableGpus();
}

void DeviceWatch::LockDevices() {
  const v1::Wanted& wanted = core_().wanted();
  if (wanted.proposal() == 0 || !NamesGpus(wanted.placement())) {
    HoldAndAnswer();
  } else if (pending_proposal_ != wanted.proposal()) {
    pending_proposal_ = wanted.proposal();
    SurveyForProposal(pending_proposal_, kSurveysOfKeptGpus);
  }
}

void DeviceWatch::SurveyForProposal(int64_t proposal, int tries_left) {
  SurveyGpus([this, proposal, tries_left](const GpuSurvey& survey) {
    const v1::Wanted& wanted = core_().wanted();
    if (wanted.proposal() != proposal) return;
    TakeSurvey(survey, /*tasks_may_run=*/false);
    if (tries_left > 1 && host_.devices.KeptGpuIsInUse(wanted.placement())) {
      retry_timer_ = loop_.After(kSurveyRetryDelay, [this, proposal, tries_left] {
        SurveyForProposal(proposal, tries_left - 1);
      });
      return;
    }
    pending_proposal_ = 0;
    HoldAndAnswer();
  });
}

void DeviceWatch::HoldAndAnswer() {
  const v1::Wanted& wanted = core_().wanted();
  const bool has_gpus = host_.devices.HoldGpus(wanted.placement());
  const std::vector<int> shared_cpus = host_.devices.HoldCpus(wanted.placement());
  if (wanted.proposal() == 0) {
    LOG_IF(WARNING, !has_gpus) << "the server has assigned a GPU that is not free";
    if (shared_cpus.empty()) return;
    NotifyOnce(absl::StrCat(host_.facts.name, " has too few free CPUs, so this job shares CPU ",
                            FormatIndices(shared_cpus), " with another Muster job"));
    return;
  }
  const v1::Inventory inventory = host_.devices.Inventory();
  // The server deals CPUs out in the inventory's order, so only a new order can get better ones.
  const bool may_do_better =
      !shared_cpus.empty() && !std::ranges::equal(inventory.cpus(), reported_.cpus());
  if (has_gpus && !may_do_better) {
    core_().DevicesLocked(nullptr);
    return;
  }
  reported_ = inventory;
  core_().DevicesLocked(&reported_);
  poll_interval_ = kFirstGpuPoll;
  SchedulePoll();
}

void DeviceWatch::CheckGpus() {
  if (!host_.takes_all_gpus) {
    core_().GpusChecked();
    return;
  }
  SurveyGpus([this](const GpuSurvey& survey) {
    TakeSurvey(survey, /*tasks_may_run=*/false);
    const std::vector<std::string> in_use = host_.devices.DescribeInUse();
    if (!in_use.empty()) {
      NotifyOnce(absl::StrCat("--per-host gpu shares GPUs of ", host_.facts.name, ": ",
                              ListSome(in_use, kMostGpusNamed)));
    }
    core_().GpusChecked();
  });
}

void DeviceWatch::SchedulePoll() {
  if (polling_ || std::ranges::all_of(reported_.devices(), IsFreeDevice)) return;
  poll_timer_ = loop_.After(poll_interval_, [this] { Poll(); });
  poll_interval_ = std::min(2 * poll_interval_, kSlowestGpuPoll);
}

void DeviceWatch::Poll() {
  const v1::RegisterResponse& job = core_().job();
  const v1::Wanted& wanted = core_().wanted();
  const bool placed = wanted.proposal() == 0 && !wanted.placement().assignments().empty();
  if (!WantsDevices(job.shape()) || (placed && !MayRestart(job.shape(), job.policy()))) return;
  polling_ = true;
  SurveyGpus([this](const GpuSurvey& survey) {
    polling_ = false;
    TakeSurvey(survey, /*tasks_may_run=*/true);
    v1::Inventory inventory = host_.devices.Inventory();
    if (!std::ranges::equal(inventory.devices(), reported_.devices(), {}, IsFreeDevice,
                            IsFreeDevice)) {
      reported_ = std::move(inventory);
      core_().InventoryChanged(reported_);
    }
    SchedulePoll();
  });
}

void DeviceWatch::NotifyOnce(const std::string& text) {
  if (notified_.insert(text).second) notify_(text);
}

void DeviceWatch::NotifyOfUnusableGpus() {
  const std::vector<std::string> unusable = host_.devices.DescribeUnusable();
  if (unusable.empty() || !WantsDevices(core_().job().shape())) return;
  NotifyOnce(absl::StrCat("on ", host_.facts.name, ", ", ListSome(unusable, kMostGpusNamed)));
}

}  // namespace muster
