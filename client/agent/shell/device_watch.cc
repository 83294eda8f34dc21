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
constexpr absl::Duration kLockPoll = absl::Milliseconds(250);
constexpr size_t kMostGpusNamed = 4;
constexpr absl::Duration kEarlySurveyLife = absl::Milliseconds(200);

bool IsFreeDevice(const v1::Device& device) { return device.busy().empty(); }

bool TakesGpus(const v1::Placement& placement, const Devices& devices) {
  return std::ranges::any_of(placement.assignments(), [&](const v1::Assignment& task) {
    return devices.all_gpus_or_none || !task.devices().empty();
  });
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

void DeviceWatch::SurveyAhead(std::function<void(const GpuSurvey&)> then) {
  PostSurvey(/*ahead=*/true, std::move(then));
}

void DeviceWatch::SurveyGpus(std::function<void(const GpuSurvey&)> then) {
  PostSurvey(/*ahead=*/false, std::move(then));
}

void DeviceWatch::PostSurvey(bool ahead, std::function<void(const GpuSurvey&)> then) {
  if (stopped_) return;
  surveyor_.Post([this, ahead, then = std::move(then)] {
    if (ahead || MonotonicNow() >= last_survey_until_) last_survey_ = ListGpus(/*visible=*/nullptr);
    VLOG(1) << "listed the GPUs: " << last_survey_.status();
    last_survey_until_ = ahead ? MonotonicNow() + kEarlySurveyLife : absl::InfinitePast();
    loop_.Post([this, then, survey = last_survey_] {
      if (!stopped_) then(survey);
    });
  });
}

void DeviceWatch::TakeSurvey(const GpuSurvey& survey, bool tasks_may_run) {
  host_.devices.Update(survey, tasks_may_run);
  host_.facts.gpu_mask_entries = host_.devices.MaskEntries();
  NotifyOfUnusableGpus();
}

void DeviceWatch::LockDevices() {
  const v1::Wanted& wanted = core_().wanted();
  if (wanted.proposal() == 0 || !TakesGpus(wanted.placement(), host_.devices)) {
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
  if (WaitsForFree(core_().job().policy()) && !lock_timer_.active()) WatchOthersLocks();
  const v1::Inventory inventory = host_.devices.Inventory();
  // The server deals CPUs out in the inventory's order, so only a new order can get better ones.
  const bool may_do_better =
      !shared_cpus.empty() &&
      (host_.devices.waits_for_cpus || !std::ranges::equal(inventory.cpus(), reported_.cpus()));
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
  const bool all_free =
      reported_.busy_cpus().empty() && std::ranges::all_of(reported_.devices(), IsFreeDevice);
  if (polling_ || all_free) return;
  poll_timer_ = loop_.After(poll_interval_, [this] { Poll(); });
  poll_interval_ = std::min(2 * poll_interval_, kSlowestGpuPoll);
}

bool DeviceWatch::IsPlaced() const {
  const v1::Wanted& wanted = core_().wanted();
  return wanted.proposal() == 0 && !wanted.placement().assignments().empty();
}

void DeviceWatch::Poll() {
  const v1::RegisterResponse& job = core_().job();
  if (polling_ || (IsPlaced() && !MayRestart(job.shape(), job.policy()))) return;
  if (!WantsDevices(job.shape()) && !host_.devices.all_gpus_or_none) {
    if (host_.devices.waits_for_cpus) ReportChanges();
    return;
  }
  polling_ = true;
  SurveyGpus([this](const GpuSurvey& survey) {
    polling_ = false;
    TakeSurvey(survey, /*tasks_may_run=*/true);
    ReportChanges();
  });
}

void DeviceWatch::ReportChanges() {
  v1::Inventory inventory = host_.devices.Inventory();
  // A job that waits tells its user who has each GPU.
  const bool tells_who = lock_timer_.active();
  const auto is_same = [&](const v1::Device& now, const v1::Device& before) {
    return tells_who
               ? now.busy() == before.busy()
               : IsFreeDevice(now) == IsFreeDevice(before) && now.unusable() == before.unusable();
  };
  if (!std::ranges::equal(inventory.devices(), reported_.devices(), is_same) ||
      !std::ranges::equal(inventory.busy_cpus(), reported_.busy_cpus())) {
    reported_ = std::move(inventory);
    core_().InventoryChanged(reported_);
  }
  SchedulePoll();
}

// nvidia-smi is too slow to run this often, but a look at the locks is not.
void DeviceWatch::WatchOthersLocks() {
  if (stopped_ || IsPlaced()) return;
  lock_timer_ = loop_.After(kLockPoll, [this] { WatchOthersLocks(); });
  const std::set<std::string> before =
      std::exchange(locked_by_others_, host_.devices.LockedByOthers());
  if (std::ranges::includes(locked_by_others_, before)) return;
  poll_interval_ = kFirstGpuPoll;
  poll_timer_ = loop_.After(absl::ZeroDuration(), [this] { Poll(); });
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
