#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace muster {

inline constexpr size_t kHmacBytes = 32;

// Returns the kHmacBytes bytes of HMAC-SHA256.
std::string HmacSha256(absl::string_view key, absl::string_view message);

}  // namespace muster
