// One call's tags and operations. Internal to the call loop.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/async_generic_service.h"
#include "service/rpc/call_loop.h"

namespace muster {

// gRPC allows one read and one write at a time, and a call must live until each
// of its tags has come back.
class GrpcCall {
 public:
  enum class Event { kArrived, kRead, kWritten, kDone };
  struct Tag {
    GrpcCall* call;
    Event event;
  };

  // Asks gRPC for the next call. Its first tag is kArrived, which the owner
  // answers with Begin() if the call is real.
  GrpcCall(CallId id, grpc::AsyncGenericService& service, grpc::ServerCompletionQueue* queue);

  CallStart Describe() const;
  void Begin(absl::StatusOr<std::unique_ptr<CallHandler>> handler);
  // Takes every later tag.
  void OnEvent(Event event, bool ok);

  void Send(Reply reply);
  void ReadNext();
  // Tells and drops the handler, and ends the call if it has not ended.
  void Abort(const absl::Status& status);

  CallId id() const { return id_; }
  CallHandler* handler() const { return ended_ ? nullptr : handler_.get(); }
  // It was admitted, and has something on its way in or out. A caller that has
  // stopped reading does not count.
  bool busy() const;
  // All its tags have come back.
  bool spent() const { return done_ && !reading_ && !writing_; }

 private:
  void OnRead(bool ok);
  void WriteNext();

  const CallId id_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Tag arrived_tag_{this, Event::kArrived};
  Tag read_tag_{this, Event::kRead};
  Tag written_tag_{this, Event::kWritten};
  Tag done_tag_{this, Event::kDone};

  std::unique_ptr<CallHandler> handler_;
  grpc::ByteBuffer inbox_;
  std::deque<Reply> outbox_;
  std::chrono::steady_clock::time_point write_began_;
  bool admitted_ = false;
  bool heard_ = false;
  bool reading_ = false;
  bool writing_ = false;
  // Its last reply is queued, or it was cancelled.
  bool ended_ = false;
  bool done_ = false;
};

}  // namespace muster
