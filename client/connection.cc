#include "client/connection.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "base/awake_timeout.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/units.h"
#include "client/backoff.h"
#include "client/dialer.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/generic_stub.h"
#include "proto/byte_buffer.h"
#include "proto/channel.h"
#include "proto/limits.h"

namespace muster {
namespace {

using google::protobuf::MessageLite;

// Every try may take this long to connect, however short the caller's timeout is.
constexpr absl::Duration kMinConnectTime = absl::Seconds(10);

absl::Status Decode(grpc::ByteBuffer& bytes, MessageLite& message) {
  if (ParseByteBuffer(bytes, message)) return absl::OkStatus();
  return absl::InternalError(
      "cannot read the server's answer; check that its version is this one's");
}

// Lets one thread read while another writes, on one completion queue. The thread that comes first
// polls the queue for both.
class SharedQueue {
 public:
  // Calls `start`, which begins an operation with the tag that it is given, and blocks until that
  // operation is done. Returns whether it succeeded.
  template <typename Start>
  bool Await(Start start) {
    std::optional<bool> outcome;
    start(&outcome);
    const MutexLock lock(mutex_);
    while (!outcome.has_value()) {
      if (polling_) {
        changed_.Wait(mutex_);
        continue;
      }
      polling_ = true;
      mutex_.Unlock();
      void* tag = nullptr;
      bool ok = false;
      queue_.Next(&tag, &ok);
      mutex_.Lock();
      *static_cast<std::optional<bool>*>(tag) = ok;
      polling_ = false;
      changed_.NotifyAll();
    }
    return *outcome;
  }

  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  Mutex mutex_;
  CondVar changed_;
  bool polling_ ABSL_GUARDED_BY(mutex_) = false;
};

class GrpcStream final : public internal::UntypedStream {
 public:
  GrpcStream(Dialer& dialer, std::string path)
      : dialer_(dialer), path_(std::move(path)), context_(dialer) {}
  ~GrpcStream() override {
    if (call_ == nullptr || status_.has_value()) return;
    Cancel();
    Finish().IgnoreError();  // The owner has lost interest in the call.
  }

  bool Write(const MessageLite& message) override {
    if (!Start()) return false;
    const grpc::ByteBuffer bytes = ToByteBuffer(message.SerializeAsString());
    return queue_.Await([&](void* tag) { call_->Write(bytes, tag); });
  }

  bool Read(MessageLite& message) override {
    grpc::ByteBuffer bytes;
    if (!Start() || !queue_.Await([&](void* tag) { call_->Read(&bytes, tag); })) return false;
    failure_.Update(Decode(bytes, message));
    if (!failure_.ok()) Cancel();
    return failure_.ok();
  }

  absl::Status Finish() override {
    Start();
    if (call_ != nullptr && !status_.has_value()) {
      grpc::Status status;
      queue_.Await([&](void* tag) { call_->Finish(&status, tag); });
      status_ = dialer_.OnCallEnded(channel_, status);
    }
    return failure_.ok() ? status_.value_or(absl::OkStatus()) : failure_;
  }

  void Cancel() override { context_.get()->TryCancel(); }

 private:
  // The call starts with its first read or write, because a name look-up may block.
  bool Start() {
    std::call_once(start_once_, [&] {
      auto channel = dialer_.Dial();
      failure_ = channel.status();
      if (!channel.ok()) return;
      channel_ = *std::move(channel);
      call_ = grpc::GenericStub(channel_).PrepareCall(context_.get(), path_, queue_.get());
      started_ = queue_.Await([&](void* tag) { call_->StartCall(tag); });
    });
    return started_;
  }

  Dialer& dialer_;
  const std::string path_;
  std::shared_ptr<grpc::Channel> channel_;
  SharedQueue queue_;
  Dialer::Context context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  std::once_flag start_once_;
  bool started_ = false;
  // The first is this side's reason to end the call, and the second is the server's.
  absl::Status failure_;
  std::optional<absl::Status> status_;
};

struct TryResult {
  absl::Status status;
  // Whether the try failed only after it had a connection.
  bool connected = false;
  // Whether this process was paused until after the try's time to connect, as by Ctrl-Z.
  bool paused = false;
};

// Makes one try at a unary call, and abandons it if it has no connection after `connect_timeout`.
TryResult CallOnce(Dialer& dialer, const std::string& path, const grpc::ByteBuffer& request,
                   MessageLite& response, absl::Duration connect_timeout) {
  Dialer::Context context(dialer);
  if (std::cmp_greater_equal(request.Length(), kLargeMessageBytes)) {
    context.get()->AddMetadata(kRequestSizeHeader, absl::StrCat(request.Length()));
  }
  const auto channel = dialer.Dial();
  if (!channel.ok()) return {channel.status()};
  // Each call leaves the queue empty.
  thread_local grpc::CompletionQueue queue;
  grpc::ByteBuffer bytes;
  grpc::Status status;
  const auto call =
      grpc::GenericStub(*channel).PrepareUnaryCall(context.get(), path, request, &queue);
  call->StartCall();
  call->Finish(&bytes, &status, &status);

  void* tag = nullptr;
  bool ok = false;
  const auto state = [&] { return (*channel)->GetState(/*try_to_connect=*/false); };
  bool abandoned = false;
  const absl::Time start = MonotonicNow();
  AwakeTimeout connecting;
  connecting.Start(start, connect_timeout);
  const auto next_check = [&] {
    return absl::ToChronoTime(absl::Now() + (connecting.next_check() - MonotonicNow()));
  };
  while (queue.AsyncNext(&tag, &ok, next_check()) == grpc::CompletionQueue::TIMEOUT) {
    if (!connecting.Expired(MonotonicNow())) continue;
    abandoned = state() == GRPC_CHANNEL_CONNECTING;
    if (abandoned) context.get()->TryCancel();
    queue.Next(&tag, &ok);
    break;
  }
  if (status.ok()) return {Decode(bytes, response)};
  if (abandoned) status = {grpc::UNAVAILABLE, "no answer"};
  const bool connected = !abandoned && state() != GRPC_CHANNEL_TRANSIENT_FAILURE;
  const absl::Time now = MonotonicNow();
  const bool paused = now - start > connect_timeout && !connecting.Expired(now);
  return {dialer.OnCallEnded(*channel, status), connected, paused};
}

}  // namespace

Connection::Connection(const Ticket& ticket) : dialer_(std::make_unique<Dialer>(ticket)) {}

Connection::~Connection() = default;

void Connection::Close() { dialer_->Close(); }

absl::Status Connection::Sleep(absl::Duration duration) { return dialer_->Sleep(duration); }

void Connection::SpreadReconnects(absl::Duration spread) { dialer_->SpreadReconnects(spread); }

absl::Duration Connection::TimeUntilReconnect() { return dialer_->TimeUntilReconnect(); }

absl::Status Connection::CallByName(absl::string_view method, const MessageLite& request,
                                    MessageLite& response, absl::Duration connect_timeout,
                                    Timeout timeout) {
  grpc::ByteBuffer bytes = ToByteBuffer(request.SerializeAsString());
  if (const auto size = static_cast<int64_t>(bytes.Length()); size > kMaxMessageBytes) {
    return absl::OutOfRangeError(absl::StrCat("a call of ", HumanBytes(size),
                                              " is over the limit of ",
                                              HumanBytes(kMaxMessageBytes), "; split it"));
  }
  const std::string path = absl::StrCat(kServicePath, method);
  const absl::Time deadline = MonotonicNow() + timeout.duration;
  absl::Time give_up = MonotonicNow() + connect_timeout;
  Backoff backoff;
  while (true) {
    const absl::Time start = MonotonicNow();
    const TryResult outcome =
        CallOnce(*dialer_, path, bytes, response, std::max(give_up - start, kMinConnectTime));
    if (!absl::IsUnavailable(outcome.status)) return outcome.status;
    const absl::Time now = MonotonicNow();
    // Time spent paused, or blocked at a live server, does not count against the timeout.
    if (outcome.paused || (outcome.connected && now - start > Backoff::kLongest)) {
      give_up = std::min(now + connect_timeout, deadline);
      backoff.Reset();
    }
    if (now >= give_up) return outcome.status;
    RETURN_IF_ERROR(Sleep(std::min(backoff.Next(), give_up - now)));
    if (timeout.serialize == nullptr) continue;
    // The protocol reads 0 as no limit.
    const absl::Duration left = std::max(deadline - MonotonicNow(), absl::Microseconds(1));
    bytes =
        ToByteBuffer(request.SerializeAsString() + timeout.serialize(absl::ToDoubleSeconds(left)));
  }
}

std::unique_ptr<internal::UntypedStream> Connection::OpenByName(absl::string_view method) {
  return std::make_unique<GrpcStream>(*dialer_, absl::StrCat(kServicePath, method));
}

}  // namespace muster
