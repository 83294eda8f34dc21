#include "deploy/code/transfer/peer_channel.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/time/time.h"
#include "base/socket.h"
#include "base/status.h"
#include "deploy/code/blocks.h"

namespace muster {
namespace {

// Behind a firewall that drops packets, a launch loses this much.
constexpr absl::Duration kDialTimeout = absl::Seconds(1);
constexpr absl::Duration kHandshakeTimeout = absl::Seconds(3);
// The peer may itself be waiting for a block on a thin link.
constexpr absl::Duration kSilenceTimeout = absl::Seconds(15);

void SetPeerTimeout(const Fd& socket, absl::Duration timeout) {
  const timeval time = absl::ToTimeval(timeout);
  // Neither call can fail on a socket.
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}

unsigned GiveKeyAsServer(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
  const auto& own = *static_cast<const std::string*>(SSL_get_app_data(tls));
  if (own.size() > room) return 0;
  std::ranges::copy(own, key);
  return own.size();
}

unsigned GiveKeyAsClient(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room,
                         unsigned char* key, unsigned room) {
  std::strncpy(identity, "muster", identity_room);
  return GiveKeyAsServer(tls, identity, key, room);
}

}  // namespace

absl::StatusOr<PeerChannel> PeerChannel::Dial(const std::string& address, const std::string& key) {
  ASSIGN_OR_RETURN(const SocketAddress parsed, SocketAddress::Parse(address));
  ASSIGN_OR_RETURN(Fd socket, Connect(parsed));
  pollfd connected = {.fd = socket.get(), .events = POLLOUT};
  poll(&connected, 1, static_cast<int>(absl::ToInt64Milliseconds(kDialTimeout)));
  if (connected.revents != POLLOUT) return absl::UnavailableError("it accepts no connection");
  return ShakeHands(std::move(socket), key, /*as_server=*/false);
}

absl::StatusOr<PeerChannel> PeerChannel::Accept(Fd socket, const std::string& key) {
  return ShakeHands(std::move(socket), key, /*as_server=*/true);
}

absl::StatusOr<PeerChannel> PeerChannel::ShakeHands(Fd socket, std::string key, bool as_server) {
  fcntl(socket.get(), F_SETFL, 0);
  SetSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetPeerTimeout(socket, kHandshakeTimeout);
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()),
                                                                  SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("OpenSSL does not start");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION);
  // A key that is given by these callbacks goes with SHA-256.
  SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set_psk_server_callback(context.get(), GiveKeyAsServer);
  SSL_CTX_set_psk_client_callback(context.get(), GiveKeyAsClient);
  SSL_CTX_set_num_tickets(context.get(), 0);
  // No authority is trusted, so a server cannot show a certificate in place of the key.
  if (!as_server) SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);

  PeerChannel channel;
  channel.socket_ = std::move(socket);
  channel.tls_.reset(SSL_new(context.get()), SSL_free);
  SSL* const tls = channel.tls_.get();
  if (tls == nullptr || SSL_set_fd(tls, channel.socket_.get()) != 1 ||
      SSL_set_app_data(tls, &key) != 1 || (as_server ? SSL_accept(tls) : SSL_connect(tls)) != 1) {
    return absl::UnauthenticatedError("it does not show the job's key");
  }
  SSL_set_app_data(tls, nullptr);
  SetPeerTimeout(channel.socket_, kSilenceTimeout);
  return channel;
}

absl::Status PeerChannel::Send(absl::string_view message) {
  const uint32_t size = htonl(message.size());
  const std::string frame =
      absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&size), sizeof size), message);
  size_t written = 0;
  if (SSL_write_ex(tls_.get(), frame.data(), frame.size(), &written) == 1) return absl::OkStatus();
  return absl::UnavailableError("the peer has gone, or does not read");
}

absl::Status PeerChannel::ReadExactly(std::string& bytes) {
  for (size_t done = 0, count = 0; done < bytes.size(); done += count) {
    if (SSL_read_ex(tls_.get(), bytes.data() + done, bytes.size() - done, &count) != 1) {
      return absl::UnavailableError("the peer has gone, or is silent");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> PeerChannel::Receive() {
  uint32_t size = 0;
  std::string bytes(sizeof size, '\0');
  RETURN_IF_ERROR(ReadExactly(bytes));
  std::memcpy(&size, bytes.data(), sizeof size);
  if (ntohl(size) > kMostBlockBytes) return absl::DataLossError("the peer's message is too large");
  bytes.resize(ntohl(size));
  RETURN_IF_ERROR(ReadExactly(bytes));
  return bytes;
}

}  // namespace muster
