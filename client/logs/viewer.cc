#include "client/logs/viewer.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "client/backoff.h"
#include "proto/compression/log_compression.h"

namespace muster {
namespace {

// Returns whether the call was cut off, and not refused.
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
      options_(options) {
  request_.set_accept_compressed(true);
}

absl::Status Viewer::Run() {
  // A restart of the server is usually over before this, and is not worth a message.
  constexpr absl::Duration kSilence = absl::Seconds(2);
  absl::Time lost_at = MonotonicNow();
  absl::Duration timeout = options_.connect_timeout;
  Backoff backoff;
  bool told = false;
  while (true) {
    absl::Status status = ReadCall();
    if (options_.stop_with_stdout) RETURN_IF_ERROR(renderer_.out_status());
    if (!IsBrokenCall(status)) return status;
    VLOG(1) << "the call that reads the output broke: " << status;
    if (answered_) {
      answered_ = false;
      lost_at = MonotonicNow();
      timeout = options_.reconnect_timeout;
      backoff.Reset();
      told = false;
    }
    const absl::Duration lost_for = MonotonicNow() - lost_at;
    RETURN_IF_ERROR(connection_.Sleep(std::min(backoff.Next(), timeout)));
    if (lost_for >= timeout) {
      return absl::UnavailableError(
          absl::StrCat("cannot read the job's output from the server: ", status.message()));
    }
    if (lost_for >= kSilence && !told) {
      told = true;
      renderer_.Say("the server does not answer; its output will go on from here when it does");
    }
  }
}

absl::Status Viewer::ReadCall() {
  const auto call = connection_.Open(rpc::kReadLogs);
  call->Write(request_);  // If this fails, so does Read(), and Finish() says why.
  for (v1::ReadLogsResponse response; call->Read(response);) {
    answered_ = true;
    request_.set_job(response.job_id());
    request_.set_cursor(response.cursor());
    // The renderer marks the gap that a damaged chunk leaves.
    for (v1::LogChunk& chunk : *response.mutable_chunks()) LOG_IF_ERROR(DecompressChunk(chunk));
    renderer_.Write(response.chunks());
    for (const std::string& warning : response.warnings()) renderer_.Say(warning);
    if (options_.stop_with_stdout) RETURN_IF_ERROR(renderer_.out_status());
    if (response.end()) return absl::OkStatus();
  }
  RETURN_IF_ERROR(call->Finish());
  return absl::UnavailableError("it closed the stream before the end");
}

}  // namespace muster
