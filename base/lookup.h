// Names to addresses, by the C library.
#pragma once

#include <netdb.h>

#include <memory>

#include "absl/status/statusor.h"
#include "base/address.h"

namespace muster {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// One entry for each address, best first. `localhost` is loopback even on a host
// with no /etc/hosts. An error holds only the library's own words.
absl::StatusOr<AddressList> LookUp(const HostPort& where);

}  // namespace muster
