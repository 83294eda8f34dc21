#include "service/rpc/grpc_call.h"

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "proto/channel.h"

namespace muster {
namespace {

// Below this, a copy is cheaper than handing the string over.
constexpr size_t kLeastHandedOverBytes = 4096;
constexpr std::chrono::milliseconds kStalledWrite(500);

grpc::ByteBuffer ToByteBuffer(std::string bytes) {
  if (bytes.size() < kLeastHandedOverBytes) {
    const grpc::Slice slice(bytes);
    return {&slice, 1};
  }
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&slice, 1};
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  std::string text(status.message());
  if (text.size() > kMaxStatusTextBytes) {
    size_t size = kMaxStatusTextBytes;
    while (size > 0 && (text[size] & 0xC0) == 0x80) --size;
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
  if (!handler.ok()) return Abort(handler.status());
  handler_ = *std::move(handler);
  admitted_ = true;
  handler_->OnBegin();
  ReadNext();
}

void GrpcCall::OnEvent(Event event, bool ok) {
  if (event == Event::kRead) return OnRead(ok);
  if (event == Event::kWritten) {
    writing_ = false;
    if (ok && !outbox_.empty()) return WriteNext();
    if (ok && !ended_) return handler_->OnDrained();
    if (ok) return;
    // The call is dead, or gRPC has refused the message.
    context_.TryCancel();
  } else {
    done_ = true;
  }
  outbox_.clear();
  if (!std::exchange(ended_, true)) handler_->OnCancel();
}

void GrpcCall::OnRead(bool ok) {
  reading_ = false;
  heard_ = true;
  if (ended_) return;
  if (!ok) return handler_->OnEndOfRequests();
  bool parsed = false;
  {
    grpc::ProtoBufferReader reader(&inbox_);
    parsed = reader.status().ok() && handler_->request().ParseFromZeroCopyStream(&reader);
  }
  inbox_.Clear();
  if (parsed) return handler_->OnRequest();
  Abort(InvalidArgument("the request is not a ", handler_->request().GetTypeName(),
                        ", or a string in it is not UTF-8"));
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
  write_began_ = std::chrono::steady_clock::now();
  if (!reply.message.has_value()) return stream_.Finish(ToGrpcStatus(reply.status), &written_tag_);
  const grpc::ByteBuffer bytes = ToByteBuffer(*std::move(reply.message));
  if (!reply.last) return stream_.Write(bytes, &written_tag_);
  stream_.WriteAndFinish(bytes, grpc::WriteOptions(), ToGrpcStatus(reply.status), &written_tag_);
}

void GrpcCall::ReadNext() {
  if (ended_ || std::exchange(reading_, true)) return;
  stream_.Read(&inbox_, &read_tag_);
}

void GrpcCall::Abort(const absl::Status& status) {
  if (CallHandler* live = handler()) live->OnCancel();
  Send({.call = id_, .status = status});
  handler_.reset();
}

bool GrpcCall::busy() const {
  if (!admitted_) return false;
  if (writing_) return std::chrono::steady_clock::now() - write_began_ < kStalledWrite;
  return !ended_ && (!heard_ || handler_->EndsSoon());
}

}  // namespace muster
