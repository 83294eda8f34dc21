#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Both are in PEM.
struct TlsKeys {
  std::string private_key;
  std::string certificate;
};

// Makes a new P-256 key, and a self-signed certificate for kTlsName. The certificate is valid from
// 1970 to 9999: a ticket pins it, so a host's wrong clock need not matter.
absl::StatusOr<TlsKeys> MakeTlsKeys();

}  // namespace muster
