#include "deploy/launch/agent/launcher_link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/socket.h"
#include "base/status.h"
#include "deploy/launch/transport/byte_streams.h"
#include "deploy/launch/transport/tunnel.h"

namespace muster {
namespace {

// The tunnel listens on an abstract socket, which leaves no file behind but has no permissions.
bool IsOwnUser(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

LauncherLink::~LauncherLink() {
  if (tunnel_loop_) tunnel_loop_->Post([this] { tunnel_over_ = true; });
}

void LauncherLink::Send(const AgentMessage& message) {
  const std::string frame = EncodeFrame(message.SerializeAsString());
  const MutexLock lock(mutex_);
  LOG_IF_ERROR(Annotate(WriteAll(out_, frame), "the launcher has gone"));
}

std::optional<LauncherMessage> LauncherLink::Receive() {
  std::array<char, 16384> buffer;
  while (received_.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(in_, buffer.data(), buffer.size()));
    if (count <= 0) return std::nullopt;
    for (std::string& payload : frames_.Feed(absl::string_view(buffer.data(), count))) {
      received_.push_back(std::move(payload));
    }
  }
  auto message = ParseFrame<LauncherMessage>(received_.front());
  received_.pop_front();
  return message;
}

absl::StatusOr<std::string> LauncherLink::StartTunnel() {
  const std::string name = absl::StrCat("unix-abstract:muster-tunnel-", RandomId());
  ASSIGN_OR_RETURN(const SocketAddress address, SocketAddress::Parse(name));
  ASSIGN_OR_RETURN(tunnel_listener_, Listen(Bind(address, /*reuse_address=*/true)));
  tunnel_loop_.emplace();
  tunnel_thread_.Post([this] { RunTunnel(); });
  return name;
}

void LauncherLink::RunTunnel() {
  EventLoop& loop = *tunnel_loop_;
  // Closing it on return tells the agent that the launcher has gone: its connections are refused.
  const Fd listener = std::move(tunnel_listener_);
  Tunnel tunnel(loop, [this](TunnelMessage step) {
    AgentMessage message;
    *message.mutable_tunnel() = std::move(step);
    Send(message);
  });
  const EventLoop::Subscription accepting = loop.OnReadable(listener.get(), [&] {
    Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (IsOwnUser(socket)) tunnel.Carry(std::move(socket));
  });
  const ByteSource source(loop, Fd(fcntl(in_, F_DUPFD_CLOEXEC, 0)), [&](absl::string_view bytes) {
    tunnel_over_ |= bytes.empty();
    for (const std::string& payload : frames_.Feed(bytes)) {
      tunnel.Receive(std::move(*ParseFrame<LauncherMessage>(payload).mutable_tunnel()));
    }
  });
  loop.RunUntil([this] { return tunnel_over_; });
  VLOG(1) << "the tunnel has ended";
}

}  // namespace muster
