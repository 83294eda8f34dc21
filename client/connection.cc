#include "client/connection.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/units.h"
#include "client/backoff.h"
#include "client/dialer.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "proto/channel.h"
#include "proto/limits.h"

namespace muster {
namespace {

using google::protobuf::MessageLite;
using Wire = grpc::SerializationTraits<MessageLite>;

// Even a caller with no patience gives one try this long to connect.
constexpr absl::Duration kLeastConnectTime = absl::Seconds(10);

grpc::ByteBuffer Encode(const MessageLite& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  Wire::Serialize(message, &bytes, &owned);
  return bytes;
}

absl::Status Decode(grpc::ByteBuffer& bytes, MessageLite& message) {
  if (Wire::Deserialize(&bytes, &message).ok()) return absl::OkStatus();
  return absl::InternalError(
      "cannot read the server's answer; check that its version is this one's");
}

// Lets one thread read while another writes, on one completion queue: whoever
// comes first polls it for both.
class SharedQueue {
 public:
  // `start` begins an operation with the tag it is given. Returns its outcome.
  template <typename Start>
  bool Await(Start start) {
    std::optional<bool> outcome;
    start(&outcome);
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return outcome.has_value() || !polled_; });
      if (outcome.has_value()) return *outcome;
      polled_ = true;
      lock.unlock();
      void* tag = nullptr;
      bool ok = false;
      queue_.Next(&tag, &ok);
      lock.lock();
      *static_cast<std::optional<bool>*>(tag) = ok;
      polled_ = false;
      changed_.notify_all();
    }
  }

  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool polled_ = false;
};

class GrpcStream final : public internal::UntypedStream {
 public:
  GrpcStream(Dialer& dialer, std::string path) : dialer_(dialer), path_(std::move(path)) {
    dialer_.Authorize(context_);
  }
  ~GrpcStream() override {
    if (call_ == nullptr || status_.has_value()) return;
    Cancel();
    Finish().IgnoreError();
  }

  bool Write(const MessageLite& message) override {
    if (!Start(/*with_write=*/true)) return false;
    const grpc::ByteBuffer bytes = Encode(message);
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
      status_ = dialer_.Conclude(channel_, status);
    }
    return failure_.ok() ? status_.value_or(absl::OkStatus()) : failure_;
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  // Put off until the first read or write, because a name look-up may block.
  bool Start(bool with_write = false) {
    std::call_once(start_once_, [&] {
      auto channel = dialer_.Dial();
      failure_ = channel.status();
      if (!channel.ok()) return;
      channel_ = *std::move(channel);
      // The headers then share a packet with the first message, and have no tag of their own.
      context_.set_initial_metadata_corked(with_write);
      call_ = grpc::GenericStub(channel_).PrepareCall(&context_, path_, queue_.get());
      if (with_write) call_->StartCall(nullptr);
      started_ = with_write || queue_.Await([&](void* tag) { call_->StartCall(tag); });
    });
    return started_;
  }

  Dialer& dialer_;
  const std::string path_;
  std::shared_ptr<grpc::Channel> channel_;
  SharedQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  std::once_flag start_once_;
  bool started_ = false;
  // This side's reason to end the call, and the server's.
  absl::Status failure_;
  std::optional<absl::Status> status_;
};

struct Try {
  absl::Status status;
  // It failed only after it had a connection.
  bool connected = false;
};

// One unary call, abandoned if it has no connection by `connect_by`.
Try CallOnce(Dialer& dialer, const std::string& path, const grpc::ByteBuffer& request,
             MessageLite& response, absl::Time connect_by) {
  const auto channel = dialer.Dial();
  if (!channel.ok()) return {channel.status()};
  // Each call leaves it empty.
  thread_local grpc::CompletionQueue queue;
  grpc::ClientContext context;
  dialer.Authorize(context);
  grpc::ByteBuffer bytes;
  grpc::Status status;
  const auto call = grpc::GenericStub(*channel).PrepareUnaryCall(&context, path, request, &queue);
  call->StartCall();
  call->Finish(&bytes, &status, &status);

  void* tag = nullptr;
  bool ok = false;
  const auto state = [&] { return (*channel)->GetState(/*try_to_connect=*/false); };
  bool abandoned = false;
  if (queue.AsyncNext(&tag, &ok, absl::ToChronoTime(connect_by)) ==
      grpc::CompletionQueue::TIMEOUT) {
    abandoned = state() == GRPC_CHANNEL_CONNECTING;
    if (abandoned) context.TryCancel();
    queue.Next(&tag, &ok);
  }
  if (status.ok()) return {Decode(bytes, response)};
  if (abandoned) status = {grpc::UNAVAILABLE, "no answer"};
  const bool connected = !abandoned && state() != GRPC_CHANNEL_TRANSIENT_FAILURE;
  return {dialer.Conclude(*channel, status), connected};
}

}  // namespace

struct Connection::Channel {
  Dialer dialer;
};

Connection::Connection(const Ticket& ticket) : channel_(new Channel{Dialer(ticket)}) {}

Connection::~Connection() = default;

absl::Status Connection::CallByName(absl::string_view method, const MessageLite& request,
                                    MessageLite& response, absl::Duration connect_timeout) {
  const grpc::ByteBuffer bytes = Encode(request);
  if (const auto size = static_cast<int64_t>(bytes.Length()); size > kMaxMessageBytes) {
    return absl::OutOfRangeError(absl::StrCat("a call of ", HumanBytes(size),
                                              " is over the limit of ",
                                              HumanBytes(kMaxMessageBytes), "; split it"));
  }
  const std::string path = absl::StrCat(kServicePath, method);
  absl::Time give_up = absl::Now() + connect_timeout;
  Backoff backoff;
  while (true) {
    const absl::Time start = absl::Now();
    const Try outcome = CallOnce(channel_->dialer, path, bytes, response,
                                 std::max(give_up, start + kLeastConnectTime));
    if (!absl::IsUnavailable(outcome.status)) return outcome.status;
    const absl::Time now = absl::Now();
    // Time spent blocked at a live server uses up no patience.
    if (outcome.connected && now - start > Backoff::kLongest) {
      give_up = now + connect_timeout;
      backoff.Reset();
    }
    if (now >= give_up) return outcome.status;
    absl::SleepFor(std::min(backoff.Next(), give_up - now));
  }
}

std::unique_ptr<internal::UntypedStream> Connection::OpenByName(absl::string_view method) {
  return std::make_unique<GrpcStream>(channel_->dialer, absl::StrCat(kServicePath, method));
}

}  // namespace muster
