#include "service/rpc/grpc_call.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "grpc/grpc.h"
#include "proto/byte_buffer.h"
#include "proto/channel.h"
#include "service/rpc/pacer.h"
#include "service/rpc/request_entries.h"

namespace muster {
namespace {

// A write that takes this long is to a caller that has stopped reading.
constexpr absl::Duration kStalledWrite = absl::Milliseconds(500);

grpc::Status ToGrpcStatus(const absl::Status& status) {
  std::string text(status.message());
  if (text.size() > kMaxStatusTextBytes) {
    size_t size = kMaxStatusTextBytes;
    while (size > 0 && !StartsCharacter(text[size])) --size;
    text.replace(size, std::string::npos, "...");
  }
  return {static_cast<grpc::StatusCode>(status.code()), text};
}

// gRPC names a peer by a URI, such as "ipv6:%5Bfe80::1%25eth0%5D:4711".
HostPort ParsePeer(absl::string_view uri) {
  if (!absl::ConsumePrefix(&uri, "ipv4:") && !absl::ConsumePrefix(&uri, "ipv6:")) return {};
  HostPort peer =
      SplitHostPort(absl::StrReplaceAll(uri, {{"%5B", "["}, {"%5D", "]"}})).value_or(HostPort{});
  peer.host.resize(std::min(peer.host.size(), peer.host.find('%')));
  return peer;
}

// Returns the value of a header, or nothing.
absl::string_view FindHeader(const grpc::ServerContext& context, const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

}  // namespace

GrpcCall::GrpcCall(CallId id, grpc::AsyncGenericService& service, CallQueue& queue, Pacer& pacer)
    : id_(id), queue_(queue), pacer_(pacer) {
  context_.AsyncNotifyWhenDone(&done_tag_);
  service.RequestCall(&context_, &stream_, queue.get(), queue.get(), &arrived_tag_);
}

CallStart GrpcCall::Describe() const {
  return {.id = id_,
          .path = context_.method(),
          .authorization = FindHeader(context_, kSecretHeader),
          .peer = ParsePeer(context_.peer())};
}

void GrpcCall::Begin(absl::StatusOr<AcceptedCall> accepted) {
  if (!accepted.ok()) {
    Abort(accepted.status());
    return;
  }
  owner_ = std::move(accepted->owner);
  traffic_ = accepted->traffic;
  // A caller need not announce its request's size, so one that cannot be read counts as none.
  int64_t announced = 0;
  if (!absl::SimpleAtoi(FindHeader(context_, kRequestSizeHeader), &announced)) announced = 0;
  if (const absl::Status status = pacer_.CheckNewCall(*this, announced); !status.ok()) {
    Abort(status);
    return;
  }
  handler_ = std::move(accepted->handler);
  accepted_ = true;
  handler_->OnBegin();
  if (ended_) return;
  read_waits_ = pacer_.HoldRead(*this, announced);
  ReadNext();
}

void GrpcCall::BeginRead() {
  read_waits_ = false;
  ReadNext();
}

void GrpcCall::OnEvent(Event event, bool ok) {
  if (event == Event::kRead) {
    OnRead(ok);
  } else if (event == Event::kWritten) {
    OnWritten(ok);
  } else {
    done_ = true;
    OnCancelled();
  }
}

void GrpcCall::OnRead(bool ok) {
  reading_ = false;
  pacer_.Finished(*this, Pacer::kRead);
  const absl::Status parsed = ok && !ended_ ? ParseRequest() : absl::OkStatus();
  has_read_ = true;
  inbox_.Clear();
  if (ended_) return;
  if (!ok) {
    handler_->OnEndOfRequests();
  } else if (parsed.ok()) {
    handler_->OnRequest();
  } else {
    Abort(parsed);
  }
}

absl::Status GrpcCall::ParseRequest() {
  const auto bytes = static_cast<int64_t>(inbox_.Length());
  if (bytes >= kLargeMessageBytes || !has_read_) {
    const int64_t entries =
        bytes >= kLargeMessageBytes ? CountEntries(inbox_, handler_->request()) : 0;
    RETURN_IF_ERROR(pacer_.CheckRequest(*this, bytes, entries));
  }
  if (ParseByteBuffer(inbox_, handler_->request())) return absl::OkStatus();
  return InvalidArgument("the request is not a ", handler_->request().GetTypeName(),
                         ", or a string in it is not UTF-8");
}

void GrpcCall::OnWritten(bool ok) {
  writing_ = false;
  charges_.clear();
  pacer_.Finished(*this, Pacer::kWrite);
  if (!ok) {
    // The call is dead, or gRPC has refused the message.
    context_.TryCancel();
    OnCancelled();
  } else if (!outbox_.empty()) {
    WriteNext();
  } else if (!ended_) {
    handler_->OnDrained();
  }
}

void GrpcCall::OnCancelled() {
  outbox_.clear();
  write_waits_ = false;
  pacer_.Withdraw(*this);
  if (ended_) return;
  ended_ = true;
  handler_->OnCancel();
}

void GrpcCall::Send(Reply reply) {
  if (ended_ || (!reply.last && !reply.message.has_value())) return;
  ended_ = reply.last;
  outbox_.push_back(std::move(reply));
  if (!writing_ && !write_waits_) WriteNext();
}

void GrpcCall::WriteNext() {
  write_began_ = MonotonicNow();
  write_waits_ = pacer_.HoldWrite(*this, outbox_.front());
  if (!write_waits_) BeginWrite();
}

void GrpcCall::BeginWrite() {
  sending_ = std::move(outbox_.front());
  outbox_.pop_front();
  write_waits_ = false;
  writing_ = true;
  charges_ = std::move(sending_.charges);
  Start([this] { StartWrite(); });
}

// Other calls keep to the loop's thread, where the pacer sees at once what their messages take.
void GrpcCall::Start(std::function<void()> operation) {
  if (is_control_stream()) {
    queue_.Start(id_, std::move(operation));
  } else {
    operation();
  }
}

void GrpcCall::StartWrite() {
  Reply reply = std::move(sending_);
  if (!reply.message.has_value()) {
    stream_.Finish(ToGrpcStatus(reply.status), &written_tag_);
    return;
  }
  if (!reply.shared.empty()) reply.shared.Prepend(std::exchange(*reply.message, ""));
  const grpc::ByteBuffer bytes = reply.shared.empty() ? ToByteBuffer(*std::move(reply.message))
                                                      : ToByteBuffer(std::move(reply.shared));
  if (reply.last) {
    stream_.WriteAndFinish(bytes, grpc::WriteOptions(), ToGrpcStatus(reply.status), &written_tag_);
  } else {
    stream_.Write(bytes, &written_tag_);
  }
}

void GrpcCall::ReadNext() {
  if (ended_ || reading_ || read_waits_) return;
  reading_ = true;
  Start([this] { stream_.Read(&inbox_, &read_tag_); });
}

void GrpcCall::Abort(const absl::Status& status) {
  if (CallHandler* live = handler()) live->OnCancel();
  // A reply that still waits for its turn might never get one.
  if (write_waits_) {
    outbox_.clear();
    write_waits_ = ended_ = false;
  }
  pacer_.Withdraw(*this);
  Send({.call = id_, .status = status});
  handler_.reset();
}

void GrpcCall::Interrupt(const absl::Status& status) {
  if (!writing_) {
    Abort(status);
    return;
  }
  // Unlike TryCancel(), this lets the caller see the status.
  const grpc::Status converted = ToGrpcStatus(status);
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(status.code()),
                               converted.error_message().c_str(), nullptr);
  OnCancelled();
}

bool GrpcCall::busy() const {
  if (!accepted_) return false;
  if (writing_ || write_waits_) return MonotonicNow() - write_began_ < kStalledWrite;
  return !ended_ && !read_waits_ && (!has_read_ || handler_->EndsSoon());
}

}  // namespace muster
