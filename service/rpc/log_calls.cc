#include "service/rpc/log_calls.h"

#include "base/status.h"
#include "proto/limits.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

// An agent never has this much unacknowledged. Other clients are made to wait.
constexpr size_t kMaxUnstoredBytes = 2 * kMaxUnacknowledgedLogBytes;
constexpr size_t kRequestOverheadBytes = 1024;

class UploadLogsHandler final : public TypedHandler<decltype(rpc::kUploadLogs)> {
 public:
  using TypedHandler::TypedHandler;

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
    if (absl::Status status = Append(std::move(request)); !status.ok()) Finish(status);
    Proceed();
  }

  absl::Status Append(v1::UploadLogsRequest request) {
    if (upload_ == nullptr) {
      ASSIGN_OR_RETURN(const v1::JobStatus job,
                       driver().core().Resolve(call(), request.job(), /*brief=*/true));
      job_id_ = job.id();
      upload_ = driver().logs().Upload(job);
    }
    for (const v1::LogChunk& chunk : request.chunks()) {
      if (!chunk.data().empty())
        driver().core().NoteOutput(job_id_, chunk.attempt(), chunk.task(),
                                   std::ssize(chunk.data()));
    }
    const size_t bytes = request.ByteSizeLong() + kRequestOverheadBytes;
    unstored_bytes_ += bytes;
    return upload_->Append(std::move(request), [&loop = loop(), id = call().id, bytes] {
      // The call may have ended by the time that the loop gets to this.
      loop.Post([&loop, id, bytes] {
        if (auto* self = static_cast<UploadLogsHandler*>(loop.Find(id))) self->OnStored(bytes);
      });
    });
  }

  void OnStored(size_t bytes) {
    unstored_bytes_ -= bytes;
    ++stored_;
    Proceed();
  }

  // Acknowledges, reads on or finishes, as far as each is possible now.
  void Proceed() {
    if (!writing_ && acknowledged_.acknowledged() < stored_) {
      writing_ = true;
      acknowledged_.set_acknowledged(stored_);
      Send(acknowledged_, /*last=*/false);
    }
    if (!closed_ && unstored_bytes_ < kMaxUnstoredBytes) ReadNext();
    if (closed_ && !writing_ && unstored_bytes_ == 0) Finish(absl::OkStatus());
  }

  std::string job_id_;
  std::unique_ptr<LogUpload> upload_;
  size_t unstored_bytes_ = 0;
  int64_t stored_ = 0;
  v1::UploadLogsResponse acknowledged_;
  bool writing_ = false;
  bool closed_ = false;
};

class ReadLogsHandler final : public TypedHandler<decltype(rpc::kReadLogs)> {
 public:
  using TypedHandler::TypedHandler;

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
    const std::optional<v1::JobStatus> job = driver().core().Status(job_id_, /*brief=*/true);
    return job.has_value() && job->phase() == v1::JobStatus::ENDED;
  }

 private:
  void Handle(v1::ReadLogsRequest request) override {
    if (absl::Status status = Open(std::move(request)); !status.ok()) Finish(status);
  }

  absl::Status Open(v1::ReadLogsRequest request) {
    const bool brief = request.tasks().empty() && request.hosts().empty();
    ASSIGN_OR_RETURN(const v1::JobStatus job,
                     driver().core().Resolve(call(), request.job(), brief));
    job_id_ = job.id();
    follow_ = request.follow();
    ASSIGN_OR_RETURN(reader_, driver().logs().Read(job, std::move(request)));
    OnDrained();
    return absl::OkStatus();
  }

  std::string job_id_;
  bool follow_ = false;
  std::shared_ptr<LogReader> reader_;
};

}  // namespace

std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kUploadLogs), CoreDriver& driver,
                                         Call call) {
  return std::make_unique<UploadLogsHandler>(driver, std::move(call));
}

std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kReadLogs), CoreDriver& driver, Call call) {
  return std::make_unique<ReadLogsHandler>(driver, std::move(call));
}

}  // namespace muster
