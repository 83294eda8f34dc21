#include "tools/run/outputs_lock.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "client/agent/host/ports.h"

namespace muster {
namespace {

constexpr absl::Duration kOutputsLockTimeout = absl::Minutes(2);
constexpr absl::Duration kOutputsLockPollInterval = absl::Milliseconds(10);

std::string OutputsLockName(const std::string& job_id) { return absl::StrCat("outputs/", job_id); }

}  // namespace

Fd TakeOutputsLock(const std::string& job_id) {
  absl::StatusOr<Fd> lock = TakeHostLock(OutputsLockName(job_id));
  LOG_IF_ERROR(lock.status());
  return std::move(lock).value_or(Fd());
}

void AwaitOutputs(const std::string& job_id) {
  const absl::Time deadline = MonotonicNow() + kOutputsLockTimeout;
  while (IsHostLocked(OutputsLockName(job_id))) {
    if (MonotonicNow() >= deadline) {
      Say(absl::StrCat("the outputs of job ", job_id, " may still be in .muster/", job_id));
      return;
    }
    absl::SleepFor(kOutputsLockPollInterval);
  }
}

}  // namespace muster
