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
#include "deploy/launch/route/peer_endpoint.h"
#include "deploy/launch/route/probe_ports.h"
#include "deploy/launch/transport/byte_streams.h"
#include "deploy/launch/transport/tunnel.h"

namespace muster {

LauncherLink::~LauncherLink() {
  if (loop_) loop_->Post([this] { over_ = true; });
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

absl::StatusOr<std::string> LauncherLink::OpenTunnel() {
  const std::string name = absl::StrCat("unix-abstract:muster-tunnel-", RandomId());
  ASSIGN_OR_RETURN(const SocketAddress address, SocketAddress::Parse(name));
  ASSIGN_OR_RETURN(tunnel_listener_, Listen(Bind(address, /*reuse_address=*/true)));
  return name;
}

absl::Status LauncherLink::JoinPeerCheck(PeerEndpoint endpoint) {
  ASSIGN_OR_RETURN(peer_listener_, ListenForPeers(endpoint));
  AgentMessage message;
  *message.mutable_peer_check()->mutable_listening() = std::move(endpoint);
  Send(message);
  return absl::OkStatus();
}

void LauncherLink::Serve(std::function<void(CodeMessage)> on_code) {
  on_code_ = std::move(on_code);
  loop_.emplace();
  thread_.Post([this] { RunLoop(); });
}

void LauncherLink::SetStopHandler(AgentOptions::StopHandler handler) {
  const MutexLock lock(stop_mutex_);
  stop_handler_ = std::move(handler);
  if (stop_handler_ && last_stop_) stop_handler_(*last_stop_);
}

void LauncherLink::OnStop(const v1::StopJobRequest& request) {
  const MutexLock lock(stop_mutex_);
  last_stop_ = request;
  if (stop_handler_) stop_handler_(request);
}

void LauncherLink::RunLoop() {
  EventLoop& loop = *loop_;
  // Closing it on return tells the agent that the launcher has gone: its connections are refused.
  const Fd listener = std::move(tunnel_listener_);
  Tunnel tunnel(loop, [this](TunnelMessage step) {
    AgentMessage message;
    *message.mutable_tunnel() = std::move(step);
    Send(message);
  });
  EventLoop::Subscription accepting;
  if (listener.valid()) {
    accepting = loop.OnReadable(listener.get(), [&] {
      Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (PeerIsOwnUser(socket)) tunnel.Carry(std::move(socket));
    });
  }
  std::optional<PortProbe> probe;
  const auto answer_check = [&](const PeerCheckMessage& request) {
    if (request.has_try_peer()) {
      probe.emplace(loop, request.try_peer(), kPeerTimeout, [this](bool open) {
        AgentMessage message;
        message.mutable_peer_check()->set_reached(open);
        Send(message);
      });
      return;
    }
    peer_listener_.Reset();
    AgentMessage message;
    message.mutable_peer_check()->set_closed(true);
    Send(message);
  };
  const auto handle = [&](const std::string& payload) {
    auto message = ParseFrame<LauncherMessage>(payload);
    if (message.has_tunnel()) tunnel.Receive(std::move(*message.mutable_tunnel()));
    if (message.has_peer_check()) answer_check(message.peer_check());
    if (message.has_code()) on_code_(std::move(*message.mutable_code()));
    if (message.has_stop()) OnStop(message.stop());
  };
  for (const std::string& payload : received_) handle(payload);
  const ByteSource source(loop, Fd(fcntl(in_, F_DUPFD_CLOEXEC, 0)), [&](absl::string_view bytes) {
    over_ |= bytes.empty();
    for (const std::string& payload : frames_.Feed(bytes)) handle(payload);
  });
  loop.RunUntil([this] { return over_; });
  peer_listener_.Reset();
  CodeMessage end;
  end.set_cancel("the launcher has gone");
  on_code_(std::move(end));
  VLOG(1) << "the link to the launcher has ended";
}

}  // namespace muster
