#include "base/lookup.h"

#include <string>

namespace muster {

absl::StatusOr<AddressList> LookUp(const HostPort& where) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  // No name at all means the loopback addresses.
  const char* name = where.host == "localhost" ? nullptr : where.host.c_str();
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(name, std::to_string(where.port).c_str(), &hints, &first)) {
    return absl::NotFoundError(gai_strerror(error));
  }
  return AddressList(first, freeaddrinfo);
}

}  // namespace muster
