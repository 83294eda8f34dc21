#include "client/dialer.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/address.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/socket.h"
#include "base/status.h"
#include "client/backoff.h"
#include "grpc/grpc.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "proto/channel.h"
#include "proto/limits.h"

namespace muster {
namespace {

// This is long enough for a server that is shaking hands with thousands of agents.
constexpr int kConnectTimeoutMs = 20'000;

// Returns gRPC's name for the addresses that `address` has now.
absl::StatusOr<std::string> ResolveTarget(const std::string& address) {
  if (IsUnixAddress(address)) return address;
  ASSIGN_OR_RETURN(const HostPort server, SplitHostPort(address));
  const auto found = LookUp(server);
  if (!found.ok()) {
    return absl::UnavailableError(absl::StrCat(
        "cannot look up the server's host '", server.host, "' (", found.status().message(),
        "); check this host's DNS, or give the server an IP address with --advertise"));
  }

  // A target has one family. gRPC dials mapped IPv4 addresses even without IPv6.
  const bool ipv6 = std::ranges::count(*found, AF_INET6, &SocketAddress::family) > 0;
  std::vector<std::string> addresses;
  for (const SocketAddress& one : *found) {
    const std::string host = one.ToHostPort().host;
    const bool map = ipv6 && !absl::StrContains(host, ':');
    addresses.push_back(JoinHostPort(map ? "::ffff:" + host : host, server.port));
  }
  return absl::StrCat(ipv6 ? "ipv6:" : "ipv4:",
                      absl::StrReplaceAll(absl::StrJoin(addresses, ","), {{"%", "%25"}}));
}

grpc::ChannelArguments ClientArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetSslTargetNameOverride(kTlsName);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, kTlsName);
  // No call has a deadline or is compressed, and each filter slows every connection and call.
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Despite its name, this is the time limit for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const Ticket& ticket) {
  if (ticket.certificate.empty()) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({.pem_root_certs = ticket.certificate});
}

absl::Status ExplainUnavailable(const std::string& address, absl::string_view message) {
  if (absl::StrContains(message, "handshake failed")) {
    return absl::UnavailableError(absl::StrCat(
        "the server at ", address,
        " does not have this ticket's certificate; get a new ticket from that server"));
  }
  // Of gRPC's chain of causes, only the last means something to a user.
  if (const size_t last = message.rfind(": "); last != absl::string_view::npos) {
    message.remove_prefix(last + 2);
  }
  return absl::UnavailableError(
      absl::StrCat("cannot reach the server at ", address, " (", message,
                   "); check that it is running and that no firewall is in the way"));
}

}  // namespace

Dialer::Context::Context(Dialer& dialer) : dialer_(dialer) {
  context_.AddMetadata(kSecretHeader, kSecretPrefix + dialer_.ticket_.secret);
  const MutexLock lock(dialer_.mutex_);
  dialer_.calls_.insert(&context_);
}

Dialer::Context::~Context() {
  const MutexLock lock(dialer_.mutex_);
  dialer_.calls_.erase(&context_);
}

Dialer::Dialer(Ticket ticket) : ticket_(std::move(ticket)) {
  // This is never undone, or dropping the only channel would shut gRPC down.
  static std::once_flag started;
  std::call_once(started, grpc_init);
}

void Dialer::Close() {
  const MutexLock lock(mutex_);
  closed_ = true;
  // gRPC remembers the cancellation of a call that has not started yet. A context that is made
  // later needs none, since Dial() fails.
  for (grpc::ClientContext* call : calls_) call->TryCancel();
  closing_.NotifyAll();
}

absl::Status Dialer::CheckOpen() {
  const MutexLock lock(mutex_);
  return closed_ ? absl::CancelledError("the connection was closed") : absl::OkStatus();
}

absl::Status Dialer::Sleep(absl::Duration duration) {
  const absl::Time end = MonotonicNow() + duration;
  {
    const MutexLock lock(mutex_);
    while (!closed_ && MonotonicNow() < end) closing_.Wait(mutex_, end - MonotonicNow());
  }
  return CheckOpen();
}

void Dialer::SpreadReconnects(absl::Duration spread) {
  const MutexLock lock(mutex_);
  spread_ = spread;
}

absl::Duration Dialer::TimeUntilReconnect() {
  const MutexLock lock(mutex_);
  return std::max(reconnect_at_ - MonotonicNow(), absl::ZeroDuration());
}

absl::Status Dialer::CheckReconnectDue() {
  const MutexLock lock(mutex_);
  return MonotonicNow() < reconnect_at_ ? refusal_ : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dialer::Dial() {
  RETURN_IF_ERROR(CheckOpen());
  const MutexLock lock(channel_mutex_);
  if (channel_ == nullptr) {
    RETURN_IF_ERROR(CheckReconnectDue());
    const absl::StatusOr<std::string> target = ResolveTarget(ticket_.address);
    RETURN_IF_ERROR(CheckOpen());
    RETURN_IF_ERROR(target.status());
    VLOG(1) << "connecting to the server at " << *target;
    channel_ = grpc::CreateCustomChannel(*target, CredentialsFor(ticket_), ClientArguments());
  }
  return channel_;
}

absl::Status Dialer::OnCallEnded(const std::shared_ptr<grpc::Channel>& channel,
                                 const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckOpen());
  if (status.error_code() != grpc::UNAVAILABLE) {
    const absl::Status converted(static_cast<absl::StatusCode>(status.error_code()),
                                 status.error_message());
    const bool about_server =
        absl::IsUnauthenticated(converted) || absl::IsUnimplemented(converted);
    return about_server ? Annotate(converted, "the server at " + ticket_.address) : converted;
  }
  VLOG(1) << "the server at " << ticket_.address << " is unavailable: " << status.error_message();
  absl::Status explained = ExplainUnavailable(ticket_.address, status.error_message());
  if (channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) return explained;
  const MutexLock channel_lock(channel_mutex_);
  if (channel_ != channel) return explained;
  channel_ = nullptr;
  // gRPC gives the errno of a failed connect only as text.
  if (absl::StrContains(status.error_message(), std::strerror(ECONNREFUSED))) {
    const MutexLock lock(mutex_);
    reconnect_at_ = MonotonicNow() + Jitter(spread_);
    refusal_ = explained;
  }
  return explained;
}

}  // namespace muster
