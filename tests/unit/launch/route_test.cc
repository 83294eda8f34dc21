#include <string>
#include <vector>

#include "base/socket.h"
#include "deploy/launch/route/choose_route.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::ElementsAre;

ServerRoute ServerAt(const std::vector<std::string>& hosts) {
  ServerRoute route;
  route.mutable_hosts()->Add(hosts.begin(), hosts.end());
  return route;
}

TEST(Route, TheAddressThatSshCameFromIsFirstAndSharedOnesAreLeftOut) {
  const LocalAddresses here({"10.1.0.2", "172.17.0.1"}, "10.1.0.1 5000 10.1.0.2 22");
  EXPECT_THAT(here.ServerCandidates(ServerAt({"10.0.0.1", "10.1.0.1", "172.17.0.1"})),
              ElementsAre("10.1.0.1", "10.0.0.1"));
}

TEST(Route, AJumpHostIsNotTakenForTheServer) {
  const LocalAddresses here({"10.1.0.2"}, "10.1.0.9 5000 10.1.0.2 22");
  EXPECT_THAT(here.ServerCandidates(ServerAt({"192.168.1.5"})), ElementsAre("192.168.1.5"));
}

TEST(Route, TheServersOwnHostLeavesTheChoiceOfItsAddressToTheOthers) {
  const LocalAddresses here({"10.0.0.1", "172.17.0.1"}, "127.0.0.1 5000 127.0.0.1 22");
  EXPECT_THAT(here.ServerCandidates(ServerAt(here.own)), ElementsAre("127.0.0.1", "10.0.0.1"));
  EXPECT_THAT(here.ServerCandidates(ServerAt({"10.0.0.1"})), ElementsAre("10.0.0.1"));
}

TEST(Route, PeersGetTheAddressThatSshReachedUnlessTheVariableIsAnotherLogins) {
  const std::vector<std::string> own = {"10.0.0.2", "10.1.0.2"};
  EXPECT_EQ(LocalAddresses(own, "::ffff:1.2.3.4 1 ::ffff:10.1.0.2 22").AddressForPeers(),
            "10.1.0.2");
  EXPECT_EQ(LocalAddresses(own, "1.2.3.4 1 10.9.9.9 22").AddressForPeers(), "10.0.0.2");
}

TEST(Route, TheFirstAddressThatAcceptsIsFound) {
  const absl::StatusOr<Fd> server = Listen(BindEveryAddress(0, /*reuse_address=*/true));
  ASSERT_TRUE(server.ok());
  const int port = SocketAddress::Of(*server).ToHostPort().port;
  EXPECT_EQ(FindServerHost({"not-an-address", "127.0.0.2", "127.0.0.1"}, port), "127.0.0.2");
  EXPECT_EQ(FindServerHost({}, port), std::nullopt);
}

}  // namespace
}  // namespace muster
