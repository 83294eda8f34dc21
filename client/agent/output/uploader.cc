#include "client/agent/output/uploader.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/diagnostics.h"
#include "client/backoff.h"
#include "proto/compression/log_compression.h"
#include "proto/limits.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// A request ends with the chunk that passes this, so it stays under kMaxChunkBytes.
constexpr int64_t kRequestBytes = 704 * kKiB;
// Every call to the server waits behind the output that it has yet to read, from all agents. So the
// limit on bytes in flight shrinks when an answer takes longer than this, and grows otherwise.
constexpr absl::Duration kPromptAnswer = absl::Milliseconds(15);
constexpr int64_t kLeastInFlight = 512 * kKiB;
constexpr int64_t kInFlightStep = 128 * kKiB;
constexpr int64_t kMostInFlight = kMaxUnacknowledgedLogBytes - kMaxChunkBytes;

}  // namespace

Uploader::Uploader(Connection& connection, std::string host_name, std::string spool_directory,
                   std::function<void(const StoredStream&)> on_stored)
    : connection_(connection),
      host_name_(std::move(host_name)),
      on_stored_(std::move(on_stored)),
      backlog_(std::move(spool_directory), {}),
      in_flight_limit_(kLeastInFlight) {}

void Uploader::Push(v1::LogChunk chunk) {
  backlog_.Push(std::move(chunk));
  if (started_) return;
  started_ = true;
  reader_.Post([this] {
    Backoff backoff;
    do {
      if (Upload()) backoff.Reset();
    } while (connection_.Sleep(backoff.Next()).ok());
  });
}

absl::Time Uploader::progress_at() const {
  const MutexLock lock(mutex_);
  return progress_at_;
}

bool Uploader::Upload() {
  const std::unique_ptr<UploadStream> stream = connection_.Open(rpc::kUploadLogs);
  SetBroken(false);
  writer_.Post([&] { WriteRequests(*stream); });
  int64_t acknowledged = 0;
  for (v1::UploadLogsResponse response; stream->Read(response);) {
    const MutexLock lock(mutex_);
    for (; acknowledged < response.acknowledged() && !unacknowledged_.empty(); ++acknowledged) {
      AcknowledgeOldest();
    }
  }
  SetBroken(true);
  backlog_.Interrupt();
  stream->Cancel();
  writer_.Drain();
  // The core acts on the control stream's failures, and bounds the wait for a task's last output.
  const absl::Status why = stream->Finish();
  VLOG(1) << "the log stream has ended: " << why;
  return acknowledged > 0;
}

void Uploader::SetBroken(bool broken) {
  const MutexLock lock(mutex_);
  broken_ = broken;
  changed_.NotifyAll();
}

void Uploader::WriteRequests(UploadStream& stream) {
  std::deque<Sent> again;
  {
    const MutexLock lock(mutex_);
    again = unacknowledged_;
  }
  for (; !again.empty(); again.pop_front()) {
    if (!stream.Write(*again.front().request)) return;
  }
  while (const int64_t room = AwaitRoom()) {
    const auto request = std::make_shared<v1::UploadLogsRequest>();
    *request->mutable_chunks() = backlog_.Pop(room);
    if (request->chunks().empty()) continue;
    for (v1::LogChunk& chunk : *request->mutable_chunks()) CompressChunk(chunk);
    request->set_job(job_id_);
    request->set_host(host_name_);
    const auto bytes = static_cast<int64_t>(request->ByteSizeLong());
    {
      const MutexLock lock(mutex_);
      unacknowledged_.push_back({request, bytes, MonotonicNow()});
      unacknowledged_bytes_ += bytes;
    }
    if (!stream.Write(*request)) return;
  }
}

// Returns how many bytes the next request may take, or 0 if the stream has broken.
int64_t Uploader::AwaitRoom() {
  const MutexLock lock(mutex_);
  while (!broken_ && unacknowledged_bytes_ >= in_flight_limit_) changed_.Wait(mutex_);
  return broken_ ? 0 : std::min(kRequestBytes, in_flight_limit_ / 2);
}

void Uploader::AcknowledgeOldest() {
  for (const v1::LogChunk& chunk : unacknowledged_.front().request->chunks()) {
    if (chunk.dropped() == 0 && !chunk.end()) continue;
    const auto entry =
        dropped_.try_emplace({chunk.attempt(), TaskName(chunk.task()), chunk.stream()}).first;
    entry->second += chunk.dropped();
    if (!chunk.end()) continue;
    on_stored_({chunk.attempt(), chunk.task(), entry->second});
    dropped_.erase(entry);
  }
  unacknowledged_bytes_ -= unacknowledged_.front().bytes;
  progress_at_ = MonotonicNow();
  const bool prompt = progress_at_ - unacknowledged_.front().at < kPromptAnswer;
  in_flight_limit_ = std::clamp(prompt ? in_flight_limit_ + kInFlightStep : in_flight_limit_ / 2,
                                kLeastInFlight, kMostInFlight);
  unacknowledged_.pop_front();
  changed_.NotifyAll();
}

}  // namespace muster
