#include "service/logs/log_store.h"

#include <cmath>
#include <utility>

#include "base/status.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

absl::Status CheckUpload(const v1::UploadLogsRequest& request) {
  constexpr size_t kMaxHostBytes = 1024;
  if (request.host().size() > kMaxHostBytes) {
    return absl::OutOfRangeError(absl::StrCat("host: longer than ", kMaxHostBytes, " bytes"));
  }
  for (const v1::LogChunk& chunk : request.chunks()) {
    if (std::ssize(chunk.data()) > kMaxChunkBytes || chunk.uncompressed_size() > kMaxChunkBytes) {
      return absl::OutOfRangeError(absl::StrCat("data: larger than ", kMaxChunkBytes, " bytes"));
    }
    if (chunk.uncompressed_size() < 0) return InvalidArgument("uncompressed_size: is negative");
    RETURN_IF_ERROR(Annotate(CheckRoleName(chunk.task().role()), "task"));
    if (chunk.attempt() < 0 || chunk.task().index() < 0 || chunk.task().index() >= kMaxTasks ||
        chunk.offset() < 0 || chunk.offset() >= kInMemory || !std::isfinite(chunk.time()) ||
        chunk.time() < 0 || !v1::LogChunk::Stream_IsValid(chunk.stream())) {
      return InvalidArgument("a chunk's attempt, task, stream, offset or time is out of range");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LogUpload::Append(v1::UploadLogsRequest request, std::function<void()> done) {
  if (thread_ == nullptr) return absl::FailedPreconditionError("this server only reads logs");
  RETURN_IF_ERROR(CheckUpload(request));
  if (host_.empty()) host_ = request.host();
  request.set_host(host_);
  thread_->Post(
      [log = log_, limit = limit_, request = std::move(request), done = std::move(done)]() mutable {
        log->Append(std::move(request), limit);
        done();
      });
  return absl::OkStatus();
}

std::shared_ptr<JobLog> LogStore::Find(const std::string& id, JobLog::Options how) {
  if (const auto entry = open_.find(id); entry != open_.end()) {
    if (std::shared_ptr<JobLog> log = entry->second.lock()) return log;
  }
  if (open_.size() > 2 * live_.size() + 64) {
    absl::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
  }
  how.path = options_.path(id);
  how.notify = std::bind_front(options_.notify, id);
  how.overflow_room = overflow_room_;
  how.ended |= options_.read_only;
  auto log = std::make_shared<JobLog>(how);
  open_[id] = log;
  if (!how.ended) live_[id] = log;
  return log;
}

std::shared_ptr<JobLog> LogStore::Close(const std::string& id, void (JobLog::*close)(),
                                        std::function<void()> done) {
  std::shared_ptr<JobLog> log = Find(id, {});
  live_.erase(id);
  write_thread_.Post([log, close, writable = !options_.read_only, done = std::move(done)] {
    if (writable) (*log.*close)();
    if (done) done();
  });
  return log;
}

void LogStore::Create(const std::string& job_id) {
  // A launcher may choose the id of a job that was removed.
  if (!live_.contains(job_id)) open_.erase(job_id);
  Find(job_id, {.fresh = !options_.read_only});
}

void LogStore::End(const std::string& job_id, std::function<void()> done) {
  last_ended_ = Close(job_id, &JobLog::End, std::move(done));
}

void LogStore::Remove(const std::string& job_id, std::function<void()> done) {
  Close(job_id, &JobLog::Remove, std::move(done));
}

std::unique_ptr<LogUpload> LogStore::Upload(const v1::JobStatus& job) {
  return std::make_unique<LogUpload>(Find(job.id(), {.ended = job.phase() == v1::JobStatus::ENDED}),
                                     job.policy().log_limit(),
                                     options_.read_only ? nullptr : &write_thread_);
}

absl::StatusOr<std::shared_ptr<LogReader>> LogStore::Read(const v1::JobStatus& job,
                                                          v1::ReadLogsRequest request) {
  ASSIGN_OR_RETURN(std::unique_ptr<LogScan> scan, LogScan::Make(job, std::move(request)));
  return std::make_shared<LogReader>(Find(job.id(), {.ended = job.phase() == v1::JobStatus::ENDED}),
                                     std::move(scan), read_thread_);
}

}  // namespace muster
