#include "deploy/launch/launcher_link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/event_loop.h"
#include "base/file.h"
#include "base/random_id.h"
#include "base/status.h"
#include "deploy/launch/byte_streams.h"
#include "deploy/launch/sockets.h"
#include "deploy/launch/tunnel.h"

namespace muster {
namespace {

// An abstract socket has no permissions, and leaves no file behind.
bool IsOwnUser(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

void LauncherLink::Send(FrameKind kind, absl::string_view payload) {
  const std::string frame = EncodeFrame(kind, payload);
  const std::lock_guard lock(sending_);
  WriteAll(out_, frame).IgnoreError();
}

absl::StatusOr<std::string> LauncherLink::Await(FrameKind kind) {
  std::array<char, 16384> buffer;
  while (true) {
    for (; !received_.empty(); received_.pop_front()) {
      if (received_.front().first != kind) continue;
      std::string payload = std::move(received_.front().second);
      received_.pop_front();
      return payload;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(read(in_, buffer.data(), buffer.size()));
    if (count <= 0) return absl::CancelledError("the launcher has gone");
    frames_.Feed(
        absl::string_view(buffer.data(), count),
        [&](FrameKind next, const std::string& text) { received_.emplace_back(next, text); });
  }
}

absl::StatusOr<std::string> LauncherLink::Greet() {
  const absl::Time start = MonotonicNow();
  Send(FrameKind::kHello);
  absl::StatusOr<std::string> orders = Await(FrameKind::kOrders);
  round_trip_ = MonotonicNow() - start;
  return orders;
}

absl::StatusOr<std::string> LauncherLink::StartTunnel() {
  const std::string address = absl::StrCat("unix-abstract:muster-tunnel-", RandomId());
  ASSIGN_OR_RETURN(Fd listener, ListenAt(address));
  // The agent takes its signals on its own thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([this, listener = std::move(listener)] { RunTunnel(listener.get()); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return address;
}

void LauncherLink::RunTunnel(int listener) {
  EventLoop loop;
  Tunnel tunnel(loop, [this](FrameKind kind, const std::string& payload) { Send(kind, payload); });
  const EventLoop::Subscription accepting = loop.OnReadable(listener, [&] {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (IsOwnUser(socket)) tunnel.Carry(std::move(socket));
  });
  bool launcher_gone = false;
  const ByteSource source(loop, Fd(fcntl(in_, F_DUPFD_CLOEXEC, 0)), [&](absl::string_view bytes) {
    launcher_gone = bytes.empty();
    frames_.Feed(bytes,
                 [&](FrameKind kind, const std::string& text) { tunnel.Receive(kind, text); });
  });
  loop.RunUntil([&] { return launcher_gone; });
}

}  // namespace muster
