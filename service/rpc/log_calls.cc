#include "service/rpc/log_calls.h"

#include <algorithm>

#include "base/status.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/log_file.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

// An agent never has this much unacknowledged. Other clients are made to wait.
constexpr int64_t kMaxUnstoredBytes = 2 * kMaxUnacknowledgedLogBytes;
constexpr int64_t kRequestOverheadBytes = 1024;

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
      ASSIGN_OR_RETURN(const v1::JobStatus job, driver().core().Resolve(call(), request.job()));
      job_id_ = job.id();
      upload_ = driver().logs().Upload(job);
    }
    const auto bytes = static_cast<int64_t>(request.ByteSizeLong()) + kRequestOverheadBytes;
    // The agent keeps what is refused, and sends it again. Quiet jobs get more room than loud ones.
    const int64_t limit = driver().budget().backlog() * (bytes < kLargeMessageBytes ? 2 : 1);
    if (driver().unstored_output() > limit) {
      return absl::UnavailableError(absl::StrCat("the server has ", HumanBytes(limit),
                                                 " of output to store first; send this again"));
    }
    for (const v1::LogChunk& chunk : request.chunks()) {
      if (chunk.data().empty()) continue;
      // Append() refuses a size that is out of range.
      const int64_t printed = std::clamp<int64_t>(OutputSize(chunk), 0, kMaxChunkBytes);
      driver().core().NoteOutput(job_id_, chunk.attempt(), chunk.task(), printed);
    }
    RETURN_IF_ERROR(
        upload_->Append(std::move(request), [&driver = driver(), id = call().id, bytes] {
          // The call may have ended by the time that the loop gets to this.
          driver.loop().Post([&driver, id, bytes] {
            driver.unstored_output() -= bytes;
            auto* self = static_cast<UploadLogsHandler*>(driver.loop().Find(id));
            if (self != nullptr) self->OnStored(bytes);
          });
        }));
    unstored_bytes_ += bytes;
    driver().unstored_output() += bytes;
    return absl::OkStatus();
  }

  void OnStored(int64_t bytes) {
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
  int64_t unstored_bytes_ = 0;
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

  void OnCancel() override { driver().core().Cancel(call().id); }

  bool EndsSoon() const override {
    if (!follow_) return true;
    const std::optional<v1::JobStatus> job = driver().core().Status(job_id_, /*brief=*/true);
    return job.has_value() && job->phase() == v1::JobStatus::ENDED;
  }

 private:
  void Handle(v1::ReadLogsRequest request) override {
    const auto open = [this, request](const absl::StatusOr<v1::JobStatus>& job) {
      const absl::Status status = job.ok() ? Open(*job, request) : job.status();
      if (!status.ok()) Finish(status);
    };
    if (request.tasks().empty() && request.hosts().empty()) {
      open(driver().core().Resolve(call(), request.job()));
    } else {
      driver().core().ResolveWhole(call(), request.job(), open);
    }
  }

  absl::Status Open(const v1::JobStatus& job, v1::ReadLogsRequest request) {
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
