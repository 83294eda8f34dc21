#include "proto/hmac.h"

#include <openssl/hmac.h>

#include "base/diagnostics.h"

namespace muster {

std::string HmacSha256(absl::string_view key, absl::string_view message) {
  std::string digest(kHmacBytes, '\0');
  CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(message.data()), message.size(),
             reinterpret_cast<unsigned char*>(digest.data()), nullptr) != nullptr);
  return digest;
}

}  // namespace muster
