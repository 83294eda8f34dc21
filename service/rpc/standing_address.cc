#include "service/rpc/standing_address.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/interfaces.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

// These lie below the kernel's ephemeral ports, so that no outgoing connection takes the port while
// the server is down.
constexpr int kFirstOwnPort = 20'000;
constexpr int kLastOwnPort = 29'999;
constexpr int kPortTries = 100;

bool IsWildcard(const std::string& host) {
  return host.empty() || host == "0.0.0.0" || host == "::";
}

absl::StatusOr<Listener> ListenOnFreePort(const std::string& host) {
  std::random_device random;
  for (int tries = 1;; ++tries) {
    absl::StatusOr<Listener> listener =
        ListenOnTcp({host, std::uniform_int_distribution(kFirstOwnPort, kLastOwnPort)(random)});
    if (!absl::IsAlreadyExists(listener.status()) || tries == kPortTries) return listener;
  }
}

}  // namespace

std::string LikeliestOwnAddress(bool ipv4_only) {
  for (const std::string& address : OwnAddresses()) {
    if (!ipv4_only || !absl::StrContains(address, ':')) return address;
  }
  return "127.0.0.1";
}

absl::StatusOr<HostPort> ParseAdvertised(const std::string& text) {
  // Text without a port is all host.
  HostPort address = SplitHostPort(text).value_or(HostPort{.host = text});
  if (address.port == 0 && absl::StartsWith(address.host, "[") && address.host.back() == ']') {
    address.host = address.host.substr(1, address.host.size() - 2);
  }
  const bool plain = std::ranges::all_of(
      address.host, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains(".-_:", c); });
  if (!plain || IsWildcard(address.host) || std::ranges::count(address.host, ':') == 1 ||
      std::ranges::all_of(address.host, absl::ascii_isdigit)) {
    return InvalidArgument(Quoted(text),
                           " is not an address at which others can reach the server; ",
                           "write it like n1:7000, 10.0.0.1 or [fd00::1]:7000");
  }
  return address;
}

absl::StatusOr<Listener> ListenAsStanding(const std::string& listen, const std::string& advertise,
                                          Identity& identity) {
  if (!listen.empty()) {
    ASSIGN_OR_RETURN(const HostPort where, SplitHostPort(listen));
    identity.listen_host = where.host;
    if (where.port != 0) identity.port = where.port;
    identity.advertise.clear();
  }
  if (!advertise.empty()) {
    ASSIGN_OR_RETURN(const HostPort shown, ParseAdvertised(advertise));
    identity.advertise = advertise;
    if (identity.port == 0) identity.port = shown.port;
  }
  absl::StatusOr<Listener> listener = identity.port == 0
                                          ? ListenOnFreePort(identity.listen_host)
                                          : ListenOnTcp({identity.listen_host, identity.port});
  if (!listener.ok()) {
    return absl::Status(listener.status().code(),
                        absl::StrCat(listener.status().message(), "; choose another --listen"));
  }
  identity.port = listener->port;
  return listener;
}

absl::StatusOr<Ticket> StandingTicket(const Identity& identity) {
  HostPort address{.host = identity.listen_host};
  if (!identity.advertise.empty()) {
    ASSIGN_OR_RETURN(address, ParseAdvertised(identity.advertise));
  } else if (IsWildcard(address.host)) {
    address.host = LikeliestOwnAddress(address.host == "0.0.0.0");
  }
  return Ticket{
      .address = JoinHostPort(address.host, address.port == 0 ? identity.port : address.port),
      .certificate = identity.insecure ? "" : identity.keys.certificate,
      .secret = identity.secret};
}

}  // namespace muster
