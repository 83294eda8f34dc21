#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// In PEM.
struct TlsKeys {
  std::string private_key;
  std::string certificate;
};

// A new P-256 key, and a self-signed certificate for kTlsName. It is valid from
// 1970 to 9999: a ticket pins it, so a host's wrong clock need not matter.
absl::StatusOr<TlsKeys> MakeTlsKeys();

}  // namespace muster
