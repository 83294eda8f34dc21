#include "client/agent/host/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "client/agent/host/network.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

// Invalid if the port was refused.
Fd ListenOn(int port, int option) {
  Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  if (option != 0) setsockopt(listener.get(), SOL_SOCKET, option, &on, sizeof on);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const bool listens =
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener.get(), 1) == 0;
  return listens ? std::move(listener) : Fd();
}

TEST(HeldPort, AdmitsAFrameworkButNoPlainBindUntilReleased) {
  HeldPort held = HeldPort::Reserve().value();
  EXPECT_TRUE(ListenOn(held.port(), SO_REUSEADDR).valid());
  EXPECT_TRUE(ListenOn(held.port(), SO_REUSEPORT).valid());
  EXPECT_FALSE(ListenOn(held.port(), 0).valid());
  held.Release();
  EXPECT_TRUE(ListenOn(held.port(), 0).valid());
}

TEST(HeldPort, IsRefusedToAnotherJobEvenWhenReleased) {
  HeldPort held = HeldPort::Reserve().value();
  EXPECT_TRUE(absl::IsResourceExhausted(HeldPort::Reserve(held.port(), held.port()).status()));
  held.Release();
  EXPECT_THAT(std::string(HeldPort::Reserve(held.port(), held.port()).status().message()),
              testing::HasSubstr("widen --port-range"));
}

TEST(HeldPort, IsRenewedInPlaceOrElsewhere) {
  HeldPort held = HeldPort::Reserve().value();
  const int first = held.port();
  held.Release();
  ASSERT_TRUE(held.Renew(0, 0).ok());
  EXPECT_EQ(held.port(), first);
  held.Release();
  const Fd squatter = ListenOn(first, 0);
  ASSERT_TRUE(held.Renew(0, 0).ok());
  EXPECT_NE(held.port(), first);
  EXPECT_FALSE(ListenOn(held.port(), 0).valid());
}

TEST(PickAddress, TakesAnInterfaceABlockOrAnAddress) {
  const std::vector<InterfaceAddress> host = {
      {"eth0", "10.1.2.3"}, {"ib0", "10.1.130.3"}, {"ib0", "fd00:1::3"}};
  EXPECT_EQ(PickAddress(host, "ib0").value(), "10.1.130.3");
  EXPECT_EQ(PickAddress(host, "10.1.128.0/17").value(), "10.1.130.3");
  EXPECT_EQ(PickAddress(host, "10.1.130.3").value(), "10.1.130.3");
  EXPECT_EQ(PickAddress(host, "fd00::/16").value(), "fd00:1::3");
  EXPECT_THAT(std::string(PickAddress(host, "10.2.0.0/16").status().message()),
              testing::HasSubstr("eth0 10.1.2.3"));
  EXPECT_FALSE(PickAddress(host, "10.1.2.3/33").ok());
}

TEST(RouteToServer, GivesBothEnds) {
  const RouteEnds route = RouteToServer("127.0.0.2:7000");
  EXPECT_EQ(route.source, "127.0.0.1");
  EXPECT_EQ(route.server, "127.0.0.2");
  EXPECT_EQ(RouteToServer("unix:/run/x").source, "127.0.0.1");
}

}  // namespace
}  // namespace muster
