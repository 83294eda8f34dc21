#include "service/logs/log_store.h"

#include <cmath>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "base/work_queue.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "service/logs/job_log.h"
#include "service/logs/log_scan.h"

namespace muster {
namespace {

absl::Status CheckUpload(const v1::UploadLogsRequest& request) {
  constexpr size_t kLongestHost = 1024;
  if (request.host().size() > kLongestHost) {
    return absl::OutOfRangeError(absl::StrCat("host: longer than ", kLongestHost, " bytes"));
  }
  for (const v1::LogChunk& chunk : request.chunks()) {
    if (std::ssize(chunk.data()) > kMaxChunkBytes) {
      return absl::OutOfRangeError(absl::StrCat("data: larger than ", kMaxChunkBytes, " bytes"));
    }
    RETURN_IF_ERROR(Annotate(CheckRoleName(chunk.task().role()), "task"));
    if (chunk.attempt() < 0 || chunk.task().index() < 0 || chunk.task().index() >= kMaxTasks ||
        chunk.offset() < 0 || chunk.offset() >= kInMemory || !std::isfinite(chunk.time()) ||
        chunk.time() < 0 || !v1::LogChunk::Stream_IsValid(chunk.stream())) {
      return InvalidArgument("a chunk's attempt, task, stream, offset or time is out of range");
    }
  }
  return absl::OkStatus();
}

class QueuedUpload : public LogUpload {
 public:
  // Without a queue, it is read-only.
  QueuedUpload(std::shared_ptr<JobLog> log, int64_t limit, WorkQueue* queue)
      : log_(std::move(log)), limit_(limit), queue_(queue) {}

  absl::Status Append(v1::UploadLogsRequest request, std::function<void()> done) override {
    if (queue_ == nullptr) return absl::FailedPreconditionError("this server only reads logs");
    RETURN_IF_ERROR(CheckUpload(request));
    if (host_.empty()) host_ = request.host();
    request.set_host(host_);
    if (request.chunks().empty() && log_->blank()) {
      done();
      return absl::OkStatus();
    }
    log_->Touch();
    queue_->Post([log = log_, limit = limit_, request = std::move(request),
                  done = std::move(done)]() mutable {
      log->Append(std::move(request), limit);
      done();
    });
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<JobLog> log_;
  const int64_t limit_;
  WorkQueue* const queue_;
  std::string host_;
};

// Gives a scan turns until it has something to send. At any time it is in one
// place only: with the caller, in the queue, or among the log's waiters.
class ScanDriver : public std::enable_shared_from_this<ScanDriver> {
 public:
  ScanDriver(std::shared_ptr<JobLog> log, std::unique_ptr<LogScan> scan, WorkQueue& queue)
      : log_(std::move(log)), scan_(std::move(scan)), queue_(queue) {}
  ~ScanDriver() { log_->CancelAwait(this); }

  void Next(LogReader::Callback callback) {
    callback_ = std::move(callback);
    caught_up_at_ ? Await() : Schedule();
  }

 private:
  // Calls `method` unless the reader has been destroyed by then.
  std::function<void()> Later(void (ScanDriver::*method)()) {
    return [weak = weak_from_this(), method] {
      if (const auto self = weak.lock()) (*self.*method)();
    };
  }

  void Await() { log_->Await(this, *caught_up_at_, Later(&ScanDriver::Schedule)); }
  void Schedule() { log_->blank() ? TakeTurn() : queue_.Post(Later(&ScanDriver::TakeTurn)); }

  void TakeTurn() {
    absl::StatusOr<LogScan::Turn> turn = scan_->TakeTurn(*log_);
    if (!turn.ok()) return std::exchange(callback_, nullptr)(turn.status());
    caught_up_at_ = turn->caught_up_at;
    v1::ReadLogsResponse& response = turn->response;
    if (!std::exchange(answered_, true) || response.end() || !response.chunks().empty() ||
        !response.warnings().empty()) {
      return std::exchange(callback_, nullptr)(std::move(response));
    }
    caught_up_at_ ? Await() : Schedule();
  }

  const std::shared_ptr<JobLog> log_;
  const std::unique_ptr<LogScan> scan_;
  WorkQueue& queue_;
  LogReader::Callback callback_;
  std::optional<int64_t> caught_up_at_;
  bool answered_ = false;
};

class DrivenReader : public LogReader {
 public:
  explicit DrivenReader(std::shared_ptr<ScanDriver> driver) : driver_(std::move(driver)) {}
  void Next(Callback callback) override { std::shared_ptr(driver_)->Next(std::move(callback)); }

 private:
  const std::shared_ptr<ScanDriver> driver_;
};

}  // namespace

struct LogStore::State {
  // The job's one JobLog. `how` applies if it has none yet.
  std::shared_ptr<JobLog> Find(const std::string& id, JobLog::Options how) {
    if (const auto entry = open.find(id); entry != open.end()) {
      if (std::shared_ptr<JobLog> log = entry->second.lock()) return log;
    }
    if (open.size() > 2 * live.size() + 64) {
      absl::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
    }
    if (options.path) how.path = options.path(id);
    if (options.notify) how.notify = std::bind_front(options.notify, id);
    how.ended |= options.read_only;
    auto log = std::make_shared<JobLog>(how);
    open[id] = log;
    if (!how.ended) live[id] = log;
    return log;
  }

  std::shared_ptr<JobLog> Find(const v1::JobStatus& job) {
    return Find(job.id(), {.ended = job.phase() == v1::JobStatus::ENDED});
  }

  // Ends or removes a job, after its pending appends.
  std::shared_ptr<JobLog> Close(const std::string& id, void (JobLog::*close)(),
                                std::function<void()> done) {
    std::shared_ptr<JobLog> log = Find(id, {});
    live.erase(id);
    auto work = [log, close, writable = !options.read_only, done = std::move(done)] {
      if (writable) (*log.*close)();
      if (done) done();
    };
    log->blank() ? work() : writing.Post(std::move(work));
    return log;
  }

  Options options;
  // An ended job's JobLog lasts only while it is used, except for the last one to
  // end: its launcher's viewer may be yet to come for a tail in memory.
  absl::flat_hash_map<std::string, std::weak_ptr<JobLog>> open;
  absl::flat_hash_map<std::string, std::shared_ptr<JobLog>> live;
  std::shared_ptr<JobLog> last_ended;
  // Apart, so that no reader delays a job. Writes wake readers, so they stop first.
  WorkQueue reading;
  WorkQueue writing;
};

LogStore::LogStore(Options options) : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
}

LogStore::~LogStore() = default;

void LogStore::Create(const std::string& job_id) {
  // A launcher may choose the id of a job that was removed.
  if (!state_->live.contains(job_id)) state_->open.erase(job_id);
  state_->Find(job_id, {.fresh = !state_->options.read_only});
}

void LogStore::End(const std::string& job_id, std::function<void()> done) {
  state_->last_ended = state_->Close(job_id, &JobLog::End, std::move(done));
}

void LogStore::Remove(const std::string& job_id, std::function<void()> done) {
  state_->Close(job_id, &JobLog::Remove, std::move(done));
}

std::unique_ptr<LogUpload> LogStore::Upload(const v1::JobStatus& job) {
  return std::make_unique<QueuedUpload>(state_->Find(job), job.policy().log_limit(),
                                        state_->options.read_only ? nullptr : &state_->writing);
}

absl::StatusOr<std::unique_ptr<LogReader>> LogStore::Read(const v1::JobStatus& job,
                                                          v1::ReadLogsRequest request) {
  ASSIGN_OR_RETURN(std::unique_ptr<LogScan> scan, LogScan::Make(job, std::move(request)));
  return std::make_unique<DrivenReader>(
      std::make_shared<ScanDriver>(state_->Find(job), std::move(scan), state_->reading));
}

}  // namespace muster
