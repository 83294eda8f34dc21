// Internal to the call loop.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "grpcpp/generic/async_generic_service.h"
#include "service/rpc/call_loop.h"
#include "service/rpc/call_queue.h"

namespace muster {

class Pacer;

// One call's operations on the completion queue. gRPC allows one read and one write at a time, and
// the call must live until each of its tags has come back. It asks the pacer before it reads or
// writes a large message.
class GrpcCall {
 public:
  enum class Event { kArrived, kRead, kWritten, kDone };
  struct Tag {
    GrpcCall* call;
    Event event;
  };

  // Asks gRPC for the next call. Its first tag is kArrived, which the owner answers with Begin()
  // unless the server has shut down.
  GrpcCall(CallId id, grpc::AsyncGenericService& service, CallQueue& queue, Pacer& pacer);

  CallStart Describe() const;
  void Begin(absl::StatusOr<AcceptedCall> accepted);
  // Takes every later tag.
  void OnEvent(Event event, bool ok);

  void Send(Reply reply);
  void ReadNext();
  // Tells and drops the handler, and ends the call if it has not ended.
  void Abort(const absl::Status& status);
  // The same, but it also gives up a reply that is on its way.
  void Interrupt(const absl::Status& status);

  // The pacer calls these, once each time that it was asked.
  void BeginRead();
  void BeginWrite();

  CallId id() const { return id_; }
  const std::string& owner() const { return owner_; }
  Traffic traffic() const { return traffic_; }
  bool is_control_stream() const { return traffic_ == Traffic::kUrgent; }
  bool has_read() const { return has_read_; }
  bool reading() const { return reading_ && !ended_; }
  // Returns whether the call was accepted, and its last reply has not been written.
  bool open() const { return accepted_ && !done_ && (!ended_ || writing_ || !outbox_.empty()); }
  CallHandler* handler() const { return ended_ ? nullptr : handler_.get(); }
  // Returns whether the call was accepted, and has something on its way in or out. A caller that
  // has stopped reading does not count.
  bool busy() const;
  // Returns whether all its tags have come back.
  bool finished() const { return done_ && !reading_ && !writing_; }

 private:
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnCancelled();
  absl::Status ParseRequest();
  void WriteNext();
  void Start(std::function<void()> operation);
  // Hands `sending_` to gRPC. It may run on an I/O thread.
  void StartWrite();

  const CallId id_;
  CallQueue& queue_;
  Pacer& pacer_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Tag arrived_tag_{this, Event::kArrived};
  Tag read_tag_{this, Event::kRead};
  Tag written_tag_{this, Event::kWritten};
  Tag done_tag_{this, Event::kDone};

  std::unique_ptr<CallHandler> handler_;
  std::string owner_;
  Traffic traffic_ = Traffic::kOrdinary;
  grpc::ByteBuffer inbox_;
  std::deque<Reply> outbox_;
  // These are the reply that is being written, until gRPC has it, and its charges.
  Reply sending_;
  std::vector<std::shared_ptr<MemoryCharge>> charges_;
  absl::Time write_began_;
  bool accepted_ = false;
  bool has_read_ = false;
  bool reading_ = false;
  bool writing_ = false;
  // The first request, or the first reply in the outbox, waits for the pacer.
  bool read_waits_ = false;
  bool write_waits_ = false;
  // The call's last reply is queued, or it was cancelled.
  bool ended_ = false;
  // gRPC has sent the tag kDone.
  bool done_ = false;
};

}  // namespace muster
