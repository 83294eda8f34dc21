// How a host's tasks would be reached by their peers. `muster run` and `muster doctor` both try it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/file.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/route/choose_route.h"

namespace muster {

// A peer that has not accepted a connection within this time counts as unreachable.
inline constexpr absl::Duration kPeerTimeout = absl::Seconds(3);

// Returns the address that this host's tasks advertise. `port` is the server's.
absl::StatusOr<std::string> AdvertisedHost(const std::string& iface, const ChosenRoute& route,
                                           int port);

// Listens on a port that the kernel picks, as Gloo, NCCL and MPI do, and fills in all of `endpoint`
// but its two hosts. The kernel answers, so nothing need accept.
absl::StatusOr<Fd> ListenForPeers(PeerEndpoint& endpoint);

// Whether two hosts that have separate networks advertise the same address.
bool AddressesCollide(const PeerEndpoint& a, const PeerEndpoint& b);

// These say what to do about an address behind NAT, and about a closed ephemeral port.
inline constexpr char kNatAdvice[] =
    "that is a private address behind NAT, as in a container on a default bridge; give the "
    "containers the host's network (docker run --network host) or a network in common, or pick "
    "another with --iface";
std::string EphemeralPortAdvice(const PeerEndpoint& endpoint);

}  // namespace muster
