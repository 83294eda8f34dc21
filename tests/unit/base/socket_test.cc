#include "base/socket.h"

#include "gmock/gmock.h"

namespace muster {
namespace {

std::string Reprinted(absl::string_view text) {
  const HostPort parts = SocketAddress::Parse(text).value().ToHostPort();
  return JoinHostPort(parts.host, parts.port);
}

TEST(SocketAddress, IsPrintedInOneForm) {
  EXPECT_EQ(Reprinted("10.0.0.1:70"), "10.0.0.1:70");
  EXPECT_EQ(Reprinted("[fd00:0:0::1]:70"), "[fd00::1]:70");
  EXPECT_EQ(Reprinted("[::ffff:10.0.0.1]:70"), "10.0.0.1:70");
  EXPECT_EQ(Reprinted("[fe80::1%lo]:70"), "[fe80::1%lo]:70");
  EXPECT_EQ(Reprinted("unix:/run/x"), ":0");
}

TEST(SocketAddress, RefusesNamesAndLongPaths) {
  EXPECT_FALSE(SocketAddress::Parse("localhost:70").ok());
  EXPECT_FALSE(SocketAddress::Parse("10.0.0.1").ok());
  EXPECT_FALSE(SocketAddress::Parse("unix:/" + std::string(200, 'x')).ok());
}

TEST(Socket, APortThatListensIsTakenAndCanBeReached) {
  const Fd server = Listen(BindEveryAddress(0, /*reuse_address=*/true)).value();
  const int port = SocketAddress::Of(server).ToHostPort().port;
  EXPECT_TRUE(absl::IsAlreadyExists(BindEveryAddress(port, /*reuse_address=*/true).status()));
  EXPECT_TRUE(Connect(SocketAddress::Parse(JoinHostPort("127.0.0.1", port)).value()).ok());
}

}  // namespace
}  // namespace muster
