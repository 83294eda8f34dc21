// `host:port` as text. Nothing here looks a name up.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

struct HostPort {
  // Without brackets. May be empty, as in ":7000".
  std::string host;
  int port = 0;
};

// Brackets an IPv6 host.
std::string JoinHostPort(absl::string_view host, int port);
absl::StatusOr<HostPort> SplitHostPort(absl::string_view text);
// Whether the address, as a ticket holds it, is unix:PATH or unix-abstract:NAME.
bool IsUnixAddress(absl::string_view address);
// 127.0.0.0/8, ::1 or "localhost".
bool IsLoopback(absl::string_view host);

}  // namespace muster
