#include "client/agent/core/witness_wire.h"

#include <openssl/crypto.h>

#include "proto/hmac.h"

namespace muster {

std::string SealWitnessMessage(const v1::WitnessMessage& message, absl::string_view key) {
  const std::string bytes = message.SerializeAsString();
  return bytes + HmacSha256(key, bytes);
}

std::optional<v1::WitnessMessage> OpenWitnessMessage(absl::string_view datagram,
                                                     absl::string_view key) {
  if (datagram.size() < kHmacBytes) return std::nullopt;
  const absl::string_view bytes = datagram.substr(0, datagram.size() - kHmacBytes);
  const std::string expected = HmacSha256(key, bytes);
  if (CRYPTO_memcmp(expected.data(), datagram.data() + bytes.size(), kHmacBytes) != 0) {
    return std::nullopt;
  }
  v1::WitnessMessage message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return std::nullopt;
  return message;
}

}  // namespace muster
