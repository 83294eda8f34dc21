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
constexpr absl::Duration kLongestUploadQueue = absl::Seconds(1);

// Cuts off at most `most` bytes from the front of a longer chunk, in whole lines if it can.
v1::LogChunk SplitOffFront(v1::LogChunk& chunk, int64_t most) {
  std::string data = std::move(*chunk.mutable_data());
  const size_t newline = data.rfind('\n', most - 1);
  const size_t size = newline == std::string::npos ? most : newline + 1;
  chunk.clear_data();
  v1::LogChunk front = chunk;
  front.set_data(data.substr(0, size));
  front.clear_end();
  chunk.set_data(std::move(data.erase(0, size)));
  chunk.set_offset(chunk.offset() + static_cast<int64_t>(size));
  chunk.clear_dropped();
  return front;
}

}  // namespace

Uploader::Uploader(Connection& connection, std::string host_name, std::string spool_directory,
                   std::function<void(const StoredStream&)> on_stored)
    : connection_(connection),
      host_name_(std::move(host_name)),
      on_stored_(std::move(on_stored)),
      backlog_(std::move(spool_directory), {}) {}

void Uploader::SetJob(std::string job_id, absl::Duration heartbeat_interval) {
  job_id_ = std::move(job_id);
  longest_queue_ = std::min(heartbeat_interval, kLongestUploadQueue);
}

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
  Rewind();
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

void Uploader::Rewind() {
  const MutexLock lock(mutex_);
  for (; !unacknowledged_.empty(); unacknowledged_.pop_back()) {
    const Chunks& chunks = unacknowledged_.back().request->chunks();
    unsent_.insert(unsent_.begin(), chunks.begin(), chunks.end());
  }
  // They may have to be cut smaller, for a link that has become thin.
  for (v1::LogChunk& chunk : unsent_) LOG_IF_ERROR(DecompressChunk(chunk));
  unacknowledged_bytes_ = 0;
  limit_ = InFlightLimit(longest_queue_);
}

// Blocks like Backlog::Pop(), and takes chunks until they reach `room` bytes.
Chunks Uploader::TakeChunks(int64_t room) {
  if (unsent_.empty()) {
    for (v1::LogChunk& chunk : backlog_.Pop(room)) unsent_.push_back(std::move(chunk));
  }
  Chunks chunks;
  for (int64_t bytes = 0; !unsent_.empty() && bytes < room;) {
    if (std::ssize(unsent_.front().data()) > room) {
      *chunks.Add() = SplitOffFront(unsent_.front(), room);
      break;
    }
    bytes += static_cast<int64_t>(unsent_.front().ByteSizeLong());
    *chunks.Add() = std::move(unsent_.front());
    unsent_.pop_front();
  }
  return chunks;
}

void Uploader::WriteRequests(UploadStream& stream) {
  while (const int64_t room = AwaitRoom()) {
    const auto request = std::make_shared<v1::UploadLogsRequest>();
    const bool from_backlog = unsent_.empty();
    *request->mutable_chunks() = TakeChunks(room);
    if (request->chunks().empty()) continue;
    request->set_job(job_id_);
    request->set_host(host_name_);
    // The limit counts output as it was printed, since that is what a request is cut from.
    const auto bytes = static_cast<int64_t>(request->ByteSizeLong());
    const bool partial = from_backlog && unsent_.empty() && bytes < room / 2;
    for (v1::LogChunk& chunk : *request->mutable_chunks()) CompressChunk(chunk);
    {
      const MutexLock lock(mutex_);
      unacknowledged_.push_back({request, bytes, MonotonicNow(), partial});
      unacknowledged_bytes_ += bytes;
    }
    if (!stream.Write(*request)) return;
  }
}

// A request costs both ends the same calls whatever its size. So while a partly filled one is
// unacknowledged, further output gathers for the next.
bool Uploader::MaySend() const {
  return unacknowledged_bytes_ < limit_.bytes() &&
         (unacknowledged_.empty() || !unacknowledged_.back().partial);
}

// Returns how many bytes the next request may take, or 0 if the stream has broken.
int64_t Uploader::AwaitRoom() {
  const MutexLock lock(mutex_);
  while (!broken_ && !MaySend()) changed_.Wait(mutex_);
  return broken_ ? 0 : std::min(kRequestBytes, limit_.bytes() / 2);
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
  limit_.Acknowledged(unacknowledged_.front().bytes, progress_at_ - unacknowledged_.front().at);
  unacknowledged_.pop_front();
  changed_.NotifyAll();
}

}  // namespace muster
