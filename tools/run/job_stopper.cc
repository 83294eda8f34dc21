#include "tools/run/job_stopper.h"

#include "base/diagnostics.h"
#include "base/status.h"

namespace muster {
namespace {

// A standing server that is only being restarted is back within this time.
constexpr absl::Duration kStopAnswerTimeout = absl::Seconds(2);

}  // namespace

void JobStopper::Stop(const Client& job, const v1::StopJobRequest& request) {
  request_ = request;
  ++unanswered_;
  calls_.Post([this, job, request] {
    const absl::Status status = job.Stop(request).status();
    LOG_IF_ERROR(Annotate(status, "cannot stop the job through its server"));
    loop_.Post([this, stopped = status.ok()] {
      if (--unanswered_ == 0) timeout_ = {};
      if (!stopped || state_hung_) FallBack();
    });
  });
  if (!timeout_.active()) timeout_ = loop_.After(kStopAnswerTimeout, [this] { FallBack(); });
  if (fell_back_) FallBack();
}

void JobStopper::SetStateDirectoryHung(bool hung) {
  state_hung_ = hung;
  // The server hears of the stop first if it can, so that its verdict has the right reason.
  if (hung && unanswered_ == 0) FallBack();
}

void JobStopper::FallBack() {
  if (!request_) return;
  VLOG(1) << "stopping the job without its server";
  fell_back_ = true;
  fallback_(*request_);
  request_.reset();
}

}  // namespace muster
