#include "service/rpc/grpc_call.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/byte_buffer.h"
#include "proto/channel.h"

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

}  // namespace

GrpcCall::GrpcCall(CallId id, grpc::AsyncGenericService& service,
                   grpc::ServerCompletionQueue* queue)
    : id_(id) {
  context_.AsyncNotifyWhenDone(&done_tag_);
  service.RequestCall(&context_, &stream_, queue, queue, &arrived_tag_);
}

CallStart GrpcCall::Describe() const {
  CallStart start{.id = id_, .path = context_.method(), .peer = ParsePeer(context_.peer())};
  const auto& metadata = context_.client_metadata();
  if (const auto header = metadata.find(kSecretHeader); header != metadata.end()) {
    start.authorization = {header->second.data(), header->second.size()};
  }
  return start;
}

void GrpcCall::Begin(absl::StatusOr<std::unique_ptr<CallHandler>> handler) {
  if (!handler.ok()) {
    Abort(handler.status());
    return;
  }
  handler_ = *std::move(handler);
  accepted_ = true;
  handler_->OnBegin();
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
  has_read_ = true;
  if (ended_) return;
  const bool parsed = ok && ParseByteBuffer(inbox_, handler_->request());
  inbox_.Clear();
  if (!ok) {
    handler_->OnEndOfRequests();
  } else if (parsed) {
    handler_->OnRequest();
  } else {
    Abort(InvalidArgument("the request is not a ", handler_->request().GetTypeName(),
                          ", or a string in it is not UTF-8"));
  }
}

void GrpcCall::OnWritten(bool ok) {
  writing_ = false;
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
  if (ended_) return;
  ended_ = true;
  handler_->OnCancel();
}

void GrpcCall::Send(Reply reply) {
  if (ended_ || (!reply.last && !reply.message.has_value())) return;
  ended_ = reply.last;
  outbox_.push_back(std::move(reply));
  if (!writing_) WriteNext();
}

void GrpcCall::WriteNext() {
  Reply reply = std::move(outbox_.front());
  outbox_.pop_front();
  writing_ = true;
  write_began_ = MonotonicNow();
  if (!reply.message.has_value()) {
    stream_.Finish(ToGrpcStatus(reply.status), &written_tag_);
  } else if (reply.last) {
    stream_.WriteAndFinish(ToByteBuffer(*std::move(reply.message)), grpc::WriteOptions(),
                           ToGrpcStatus(reply.status), &written_tag_);
  } else {
    stream_.Write(ToByteBuffer(*std::move(reply.message)), &written_tag_);
  }
}

void GrpcCall::ReadNext() {
  if (ended_ || reading_) return;
  reading_ = true;
  stream_.Read(&inbox_, &read_tag_);
}

void GrpcCall::Abort(const absl::Status& status) {
  if (CallHandler* live = handler()) live->OnCancel();
  Send({.call = id_, .status = status});
  handler_.reset();
}

bool GrpcCall::busy() const {
  if (!accepted_) return false;
  if (writing_) return MonotonicNow() - write_began_ < kStalledWrite;
  return !ended_ && (!has_read_ || handler_->EndsSoon());
}

}  // namespace muster
