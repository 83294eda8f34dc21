#include "service/rpc/log_calls.h"

#include "base/status.h"
#include "proto/limits.h"
#include "service/rpc/handlers.h"

namespace muster {
namespace {

// An agent never has this much unacknowledged. Other clients are made to wait.
constexpr size_t kMaxUnstoredBytes = 2 * kMaxUnacknowledgedLogBytes;
constexpr size_t kBytesChargedARequest = 1024;

absl::StatusOr<v1::JobStatus> ResolveStatus(const Core& core, const Call& call,
                                            const std::string& job, bool brief) {
  ASSIGN_OR_RETURN(const std::string id, core.Resolve(call, job));
  std::optional<v1::JobStatus> status = core.Status(id, brief);
  if (!status.has_value()) return absl::NotFoundError(absl::StrCat("the job ", id, " is gone"));
  return *std::move(status);
}

// Does `work` to the handler on the loop's thread, unless its call has ended.
template <typename Handler, typename Work>
void PostToHandler(CallLoop& loop, CallId id, Work work) {
  loop.Post([&loop, id, work = std::move(work)] {
    if (CallHandler* handler = loop.Find(id)) work(static_cast<Handler&>(*handler));
  });
}

class UploadLogsHandler final : public StreamHandler<v1::UploadLogsRequest> {
 public:
  UploadLogsHandler(Engine& engine, Call call)
      : StreamHandler(engine.loop(), std::move(call)), engine_(engine) {}

  void OnEndOfRequests() override {
    closed_ = true;
    Proceed();
  }
  void OnDrained() override {
    writing_ = false;
    Proceed();
  }
  bool EndsSoon() const override { return unstored_bytes_ > 0; }

 private:
  void Handle(v1::UploadLogsRequest request) override {
    if (absl::Status status = Append(std::move(request)); !status.ok()) return Finish(status);
    Proceed();
  }

  absl::Status Append(v1::UploadLogsRequest request) {
    if (upload_ == nullptr) {
      ASSIGN_OR_RETURN(const v1::JobStatus job,
                       ResolveStatus(engine_.core(), call(), request.job(), /*brief=*/true));
      job_id_ = job.id();
      upload_ = engine_.logs().Upload(job);
    }
    for (const v1::LogChunk& chunk : request.chunks()) {
      if (!chunk.data().empty()) engine_.core().NoteOutput(job_id_, chunk.attempt(), chunk.task());
    }
    const size_t bytes = request.ByteSizeLong() + kBytesChargedARequest;
    unstored_bytes_ += bytes;
    return upload_->Append(std::move(request), [&loop = loop(), id = call().id, bytes] {
      PostToHandler<UploadLogsHandler>(loop, id, [bytes](UploadLogsHandler& self) {
        self.unstored_bytes_ -= bytes;
        ++self.stored_;
        self.Proceed();
      });
    });
  }

  void Proceed() {
    if (!writing_ && acknowledged_.acknowledged() < stored_) {
      writing_ = true;
      acknowledged_.set_acknowledged(stored_);
      Send(acknowledged_, /*last=*/false);
    }
    if (!closed_ && unstored_bytes_ < kMaxUnstoredBytes) ReadNext();
    if (closed_ && !writing_ && unstored_bytes_ == 0) Finish(absl::OkStatus());
  }

  Engine& engine_;
  std::string job_id_;
  std::unique_ptr<LogUpload> upload_;
  size_t unstored_bytes_ = 0;
  int64_t stored_ = 0;
  v1::UploadLogsResponse acknowledged_;
  bool writing_ = false;
  bool closed_ = false;
};

class ReadLogsHandler final : public UnaryHandler<v1::ReadLogsRequest> {
 public:
  ReadLogsHandler(Engine& engine, Call call)
      : UnaryHandler(engine.loop(), std::move(call)), engine_(engine) {}

  // The store's thread serializes the response, so the loop copies no output.
  void OnDrained() override {
    reader_->Next([&loop = loop(), id = call().id](absl::StatusOr<v1::ReadLogsResponse> response) {
      Reply reply{.call = id, .status = response.status()};
      if (response.ok()) {
        reply.message = response->SerializeAsString();
        reply.last = response->end();
      }
      loop.Post([&loop, reply = std::move(reply)]() mutable { loop.Send(std::move(reply)); });
    });
  }

  bool EndsSoon() const override {
    if (!follow_) return true;
    const std::optional<v1::JobStatus> job = engine_.core().Status(job_id_, /*brief=*/true);
    return job.has_value() && job->phase() == v1::JobStatus::ENDED;
  }

 private:
  void Handle(v1::ReadLogsRequest request) override {
    if (absl::Status status = Open(std::move(request)); !status.ok()) return Finish(status);
    OnDrained();
  }

  absl::Status Open(v1::ReadLogsRequest request) {
    const bool brief = request.tasks().empty() && request.hosts().empty();
    ASSIGN_OR_RETURN(const v1::JobStatus job,
                     ResolveStatus(engine_.core(), call(), request.job(), brief));
    job_id_ = job.id();
    follow_ = request.follow();
    ASSIGN_OR_RETURN(reader_, engine_.logs().Read(job, std::move(request)));
    return absl::OkStatus();
  }

  Engine& engine_;
  std::string job_id_;
  bool follow_ = false;
  std::unique_ptr<LogReader> reader_;
};

}  // namespace

std::unique_ptr<CallHandler> MakeUploadLogs(Engine& engine, Call call) {
  return std::make_unique<UploadLogsHandler>(engine, std::move(call));
}

std::unique_ptr<CallHandler> MakeReadLogs(Engine& engine, Call call) {
  return std::make_unique<ReadLogsHandler>(engine, std::move(call));
}

}  // namespace muster
