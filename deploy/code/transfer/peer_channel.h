#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"

struct ssl_st;

namespace muster {

// A connection between two hosts of one job, under TLS 1.3 with a key that both have from their
// launcher. Nobody without the key can read it, or pass for either end.
//
// Each call blocks, and fails if the peer is silent for long. Use it from one thread, with SIGPIPE
// ignored.
class PeerChannel {
 public:
  // `address` is IP:PORT.
  static absl::StatusOr<PeerChannel> Dial(const std::string& address, const std::string& key);
  static absl::StatusOr<PeerChannel> Accept(Fd socket, const std::string& key);

  absl::Status Send(absl::string_view message);
  // Fails if the message has more than kMostBlockBytes.
  absl::StatusOr<std::string> Receive();

 private:
  PeerChannel() = default;
  static absl::StatusOr<PeerChannel> ShakeHands(Fd socket, std::string key, bool as_server);
  absl::Status ReadExactly(std::string& bytes);

  Fd socket_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace muster
