#pragma once

#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/agent/shell/core_access.h"
#include "client/agent/shell/server_port.h"
#include "client/connection.h"
#include "client/reconnect_pacer.h"

namespace muster {

// Carries the core's reports to the server and the server's orders to the core, on one gRPC stream
// at a time. Call its methods on the loop's thread; none blocks. Close the connection before
// destroying it, which joins its threads.
class ControlStream {
 public:
  ControlStream(EventLoop& loop, CoreAccess core, Connection& connection, std::string address)
      : loop_(loop),
        core_(std::move(core)),
        connection_(connection),
        address_(std::move(address)) {}

  // Opens a stream: the first at once, and each later one after a pause.
  void Open();
  void Write(v1::AgentReport report);
  void Cancel() { stream_->Cancel(); }
  // These are the effects of the same names.
  void TryServerPort() { server_port_.Try(); }
  void Redial();

 private:
  void OpenNow();
  void WriteNow(const v1::AgentReport& report);
  void ReadOrders();
  void Finish();

  EventLoop& loop_;
  const CoreAccess core_;
  Connection& connection_;
  const std::string address_;

  // These belong to the loop's thread.
  ReconnectPacer pacer_{connection_};
  EventLoop::Subscription pause_;
  ServerPort server_port_{loop_, core_};
  bool registered_ = false;
  bool writable_ = false;

  // The reader replaces it only between streams, when no other thread uses it.
  std::unique_ptr<Stream<v1::AgentReport, v1::AgentOrder>> stream_;
  WorkQueue writer_;
  WorkQueue reader_;
};

}  // namespace muster
