#include "client/agent/shell/control_stream.h"

#include <utility>

#include "client/agent/host/network.h"

namespace muster {

void ControlStream::Open() {
  if (stream_ == nullptr) {
    OpenNow();
  } else {
    pause_ = loop_.After(pacer_.NextPause(), [this] { OpenNow(); });
  }
}

void ControlStream::OpenNow() {
  pause_ = {};
  pacer_.StreamOpened();
  reader_.Post([this, needs_route = !registered_] {
    const RouteEnds route = needs_route ? RouteToServer(address_) : RouteEnds();
    stream_ = connection_.Open(rpc::kControl);
    loop_.Post([this, route] {
      writable_ = true;
      server_port_.Locate(route.server, address_);
      core_().StreamOpened(route.source, route.server);
    });
  });
}

void ControlStream::Redial() {
  server_port_.BreakConnections();
  pacer_.Hurry();
  if (pause_.active()) OpenNow();
}

void ControlStream::Write(v1::AgentReport report) {
  if (report.has_register_()) {
    // The first write starts the call, so reading begins after it.
    reader_.Post([this, report = std::move(report)] {
      WriteNow(report);
      ReadOrders();
    });
  } else if (writable_) {
    writer_.Post([this, report = std::move(report)] { WriteNow(report); });
  }
}

void ControlStream::WriteNow(const v1::AgentReport& report) {
  // If the write fails, so does the reader, which finds out why.
  if (stream_->Write(report)) loop_.Post([this] { core_().ReportWritten(); });
}

void ControlStream::ReadOrders() {
  for (v1::AgentOrder order; stream_->Read(order); order = {}) {
    loop_.Post([this, order = std::move(order)]() mutable {
      registered_ |= order.has_registered();
      pacer_.OrderReceived(order);
      core_().OrderReceived(std::move(order));
    });
  }
  loop_.Post([this] {
    writable_ = false;
    reader_.Post([this] { Finish(); });
  });
}

void ControlStream::Finish() {
  writer_.Drain();
  loop_.Post([this, why = stream_->Finish()] { core_().StreamEnded(why); });
}

}  // namespace muster
