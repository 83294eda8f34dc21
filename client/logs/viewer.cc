#include "client/logs/viewer.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/backoff.h"

namespace muster {
namespace {

// What a call that was cut off ends with, as against one that was refused.
bool IsBrokenCall(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsInternal(status) ||
         absl::IsUnknown(status);
}

}  // namespace

Viewer::Viewer(Connection& connection, Renderer& renderer, v1::ReadLogsRequest request,
               Options options)
    : connection_(connection),
      renderer_(renderer),
      request_(std::move(request)),
      options_(options) {}

absl::Status Viewer::Run() {
  // A restart of the server is usually over before this, and needs no word.
  constexpr absl::Duration kSilence = absl::Seconds(2);
  absl::Time lost_at = absl::Now();
  absl::Duration patience = options_.connect_timeout;
  Backoff backoff;
  bool told = false;
  while (true) {
    absl::Status status = ReadCall();
    if (options_.stop_with_stdout) RETURN_IF_ERROR(renderer_.out_status());
    if (!IsBrokenCall(status)) return status;
    if (std::exchange(answered_, false)) {
      lost_at = absl::Now();
      patience = options_.reconnect_timeout;
      backoff.Reset();
      told = false;
    }
    const absl::Duration lost_for = absl::Now() - lost_at;
    std::unique_lock lock(mutex_);
    if (cancellation_.wait_for(lock, absl::ToChronoMilliseconds(std::min(backoff.Next(), patience)),
                               [this] { return cancelled_; })) {
      return absl::CancelledError("the viewer was stopped");
    }
    lock.unlock();
    if (lost_for >= patience) {
      return absl::UnavailableError(
          absl::StrCat("cannot read the job's output from the server: ", status.message()));
    }
    if (lost_for >= kSilence && !std::exchange(told, true)) {
      renderer_.Say("the server does not answer; its output will go on from here when it does");
    }
  }
}

absl::Status Viewer::ReadCall() {
  {
    const std::lock_guard lock(mutex_);
    if (cancelled_) return absl::CancelledError();
    stream_ = connection_.Open(rpc::kReadLogs);
  }
  stream_->Write(request_);
  v1::ReadLogsResponse response;
  while (stream_->Read(response)) {
    RETURN_IF_ERROR(Show(response));
    if (response.end()) return absl::OkStatus();
  }
  RETURN_IF_ERROR(stream_->Finish());
  return absl::UnavailableError("it closed the stream before the end");
}

absl::Status Viewer::Show(const v1::ReadLogsResponse& response) {
  answered_ = true;
  request_.set_job(response.job_id());
  request_.set_cursor(response.cursor());
  renderer_.Write(response.chunks());
  for (const std::string& warning : response.warnings()) renderer_.Say(warning);
  return options_.stop_with_stdout ? renderer_.out_status() : absl::OkStatus();
}

void Viewer::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (stream_) stream_->Cancel();
  cancellation_.notify_all();
}

}  // namespace muster
