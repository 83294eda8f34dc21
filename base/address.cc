#include "base/address.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

std::string JoinHostPort(absl::string_view host, int port) {
  if (absl::StrContains(host, ':')) return absl::StrCat("[", host, "]:", port);
  return absl::StrCat(host, ":", port);
}

absl::StatusOr<HostPort> SplitHostPort(absl::string_view text) {
  const size_t colon = text.rfind(':');
  absl::string_view host = text.substr(0, colon);
  const bool host_valid = absl::ConsumePrefix(&host, "[") ? absl::ConsumeSuffix(&host, "]")
                                                          : !absl::StrContains(host, ':');
  int port = 0;
  if (colon == absl::string_view::npos || !host_valid ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return InvalidArgument(Quoted(text), " is not HOST:PORT; write it like n1:7000 or [::1]:7000");
  }
  return HostPort{std::string(host), port};
}

bool IsUnixAddress(absl::string_view address) {
  return absl::StartsWith(address, "unix:") || absl::StartsWith(address, "unix-abstract:");
}

bool IsLoopback(absl::string_view host) {
  absl::ConsumePrefix(&host, "::ffff:");
  return absl::StartsWith(host, "127.") || host == "::1" || host == "localhost";
}

}  // namespace muster
