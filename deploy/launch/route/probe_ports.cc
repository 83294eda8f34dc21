#include "deploy/launch/route/probe_ports.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <utility>

#include "base/diagnostics.h"
#include "base/socket.h"

namespace muster {

PortProbe::PortProbe(EventLoop& loop, std::string address, absl::Duration timeout,
                     std::function<void(bool open)> on_result)
    : address_(std::move(address)), on_result_(std::move(on_result)) {
  const absl::StatusOr<SocketAddress> parsed = SocketAddress::Parse(address_);
  absl::StatusOr<Fd> socket = parsed.ok() ? Connect(*parsed) : parsed.status();
  if (!socket.ok()) {
    VLOG(1) << "probing " << address_ << ": " << socket.status().message();
    timer_ = loop.After(absl::ZeroDuration(), [this] { Finish(ENOTCONN); });
    return;
  }
  socket_ = *std::move(socket);
  writable_ = loop.OnWritable(socket_.get(), [this] {
    int error = 0;
    socklen_t size = sizeof(error);
    PCHECK(getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0);
    Finish(error);
  });
  timer_ = loop.After(timeout, [this] { Finish(ETIMEDOUT); });
}

void PortProbe::Finish(int error) {
  VLOG(1) << "probing " << address_ << ": " << std::strerror(error);
  timer_ = {};
  writable_ = {};
  socket_.Reset();
  on_result_(error == 0);
}

std::vector<bool> ProbePorts(const std::vector<std::string>& addresses, absl::Duration timeout,
                             bool first_only) {
  constexpr absl::Duration kWaitForEarlier = absl::Milliseconds(50);
  EventLoop loop;
  std::vector<bool> open(addresses.size());
  std::deque<PortProbe> probes;
  for (size_t i = 0; i < addresses.size(); ++i) {
    probes.emplace_back(loop, addresses[i], timeout + kWaitForEarlier,
                        [&open, i](bool accepted) { open[i] = accepted; });
  }
  const auto first_open = [&] { return std::find(open.begin(), open.end(), true) - open.begin(); };
  const auto all_answered = [&] {
    const auto end = first_only ? probes.begin() + first_open() : probes.end();
    return std::none_of(probes.begin(), end,
                        [](const PortProbe& probe) { return probe.pending(); });
  };
  loop.RunUntil([&] { return all_answered() || (first_only && first_open() < std::ssize(open)); },
                timeout);
  loop.RunUntil(all_answered, kWaitForEarlier);
  return open;
}

}  // namespace muster
