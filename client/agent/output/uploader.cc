#include "client/agent/output/uploader.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "client/backoff.h"
#include "proto/limits.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// A request ends with the chunk that passes this, so it stays under kMaxChunkBytes.
constexpr int64_t kRequestBytes = 704 * kKiB;
// Every call to the server waits behind the output that it has yet to read, from all
// agents. So the window shrinks when answers come later than this, and grows otherwise.
constexpr double kPromptAnswerS = 0.015;
constexpr int64_t kLeastWindow = 512 * kKiB;
constexpr int64_t kWindowStep = 128 * kKiB;
constexpr int64_t kMostWindow = kMaxUnacknowledgedLogBytes - kMaxChunkBytes;

}  // namespace

Uploader::Uploader(Connection& connection, const Wakeup& wakeup, std::string job_id,
                   std::string host_name, std::string spool_directory)
    : connection_(connection),
      wakeup_(wakeup),
      job_id_(std::move(job_id)),
      host_name_(std::move(host_name)),
      backlog_(std::move(spool_directory), {}, [&wakeup] { wakeup.Ring(); }),
      window_(kLeastWindow) {}

void Uploader::Push(v1::LogChunk chunk) {
  backlog_.Push(std::move(chunk));
  if (!std::exchange(started_, true)) std::thread([this] { Run(); }).detach();
}

std::vector<StoredStream> Uploader::TakeStored() {
  const std::lock_guard lock(mutex_);
  return std::exchange(stored_, {});
}

double Uploader::progress_at() const {
  const std::lock_guard lock(mutex_);
  return progress_at_;
}

void Uploader::Run() {
  const auto set_broken = [&](bool broken) {
    const std::lock_guard lock(mutex_);
    broken_ = broken;
    changed_.notify_one();
  };
  for (Backoff backoff;; absl::SleepFor(backoff.Next())) {
    const auto stream = connection_.Open(rpc::kUploadLogs);
    set_broken(false);
    std::thread writer([&] { WriteRequests(*stream); });
    int64_t acknowledged = 0;
    for (v1::UploadLogsResponse response; stream->Read(response);) {
      const std::lock_guard lock(mutex_);
      for (; acknowledged < response.acknowledged() && !unacknowledged_.empty(); ++acknowledged) {
        AcknowledgeOldest();
      }
    }
    set_broken(true);
    backlog_.Interrupt();
    stream->Cancel();
    writer.join();
    // The control stream finds out why, and the wait for a task's end is bounded.
    stream->Finish().IgnoreError();
    if (acknowledged > 0) backoff.Reset();
  }
}

void Uploader::WriteRequests(Stream<v1::UploadLogsRequest, v1::UploadLogsResponse>& stream) {
  std::unique_lock lock(mutex_);
  std::deque<Sent> again = unacknowledged_;
  lock.unlock();
  for (; !again.empty(); again.pop_front()) {
    if (!stream.Write(*again.front().request)) return;
  }
  while (const auto request = NextRequest()) {
    if (!stream.Write(*request)) return;
  }
}

// Waits for room in the window and for output. Null: the stream has broken.
std::shared_ptr<const v1::UploadLogsRequest> Uploader::NextRequest() {
  auto request = std::make_shared<v1::UploadLogsRequest>();
  while (request->chunks().empty()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return broken_ || unacknowledged_bytes_ < window_; });
    if (broken_) return nullptr;
    const int64_t room = std::min(kRequestBytes, window_ / 2);
    lock.unlock();
    *request->mutable_chunks() = backlog_.Pop(room);
  }
  request->set_job(job_id_);
  request->set_host(host_name_);
  const auto bytes = static_cast<int64_t>(request->ByteSizeLong());
  const std::lock_guard lock(mutex_);
  unacknowledged_.push_back({request, bytes, MonotonicSeconds()});
  unacknowledged_bytes_ += bytes;
  return request;
}

void Uploader::AcknowledgeOldest() {
  for (const v1::LogChunk& chunk : unacknowledged_.front().request->chunks()) {
    if (chunk.dropped() == 0 && !chunk.end()) continue;
    const auto entry =
        dropped_.try_emplace({chunk.attempt(), TaskName(chunk.task()), chunk.stream()}).first;
    entry->second += chunk.dropped();
    if (!chunk.end()) continue;
    stored_.push_back({chunk.attempt(), chunk.task(), entry->second});
    dropped_.erase(entry);
    wakeup_.Ring();
  }
  unacknowledged_bytes_ -= unacknowledged_.front().bytes;
  progress_at_ = MonotonicSeconds();
  const bool prompt = progress_at_ - unacknowledged_.front().at < kPromptAnswerS;
  window_ = std::clamp(prompt ? window_ + kWindowStep : window_ / 2, kLeastWindow, kMostWindow);
  unacknowledged_.pop_front();
  changed_.notify_one();
}

}  // namespace muster
