#include "proto/ticket.h"

#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "service/rpc/standing_address.h"

namespace muster {
namespace {

Ticket SampleTicket() {
  return {.address = "[::1]:7000",
          .certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
          .secret = NewRootSecret()};
}

TEST(Ticket, ReadsWhatItWrites) {
  for (const Ticket& ticket : {SampleTicket(), Ticket{"unix:/run/socket", "", NewRootSecret()}}) {
    const absl::StatusOr<Ticket> read = ParseTicket(FormatTicket(ticket));
    ASSERT_TRUE(read.ok()) << read.status();
    EXPECT_EQ(read->address, ticket.address);
    EXPECT_EQ(read->certificate, ticket.certificate);
    EXPECT_EQ(read->secret, ticket.secret);
  }
}

TEST(Ticket, ACutLineIsRefusedWithoutShowingTheSecret) {
  const Ticket ticket = SampleTicket();
  const std::string line = FormatTicket(ticket);
  // The last four characters hold no more than the certificate's final newline.
  for (size_t size = 0; size + 4 < line.size(); ++size) {
    const absl::Status status = ParseTicket(line.substr(0, size)).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << size;
    EXPECT_THAT(std::string(status.message()),
                testing::Not(testing::HasSubstr(ticket.secret.substr(0, 8))));
  }
}

TEST(Ticket, NarrowingNeverWidens) {
  const Ticket root = SampleTicket();
  const Ticket narrow = *Narrow(*Narrow(*Narrow(root, {.read_only = true}), {.job = "a"}), {});
  const absl::StatusOr<Scope> scope = CheckSecret(root.secret, narrow.secret);
  ASSERT_TRUE(scope.ok());
  EXPECT_EQ(scope->job, "a");
  EXPECT_TRUE(scope->read_only);
  EXPECT_EQ(Narrow(narrow, *scope)->secret, narrow.secret);
  EXPECT_TRUE(absl::IsPermissionDenied(Narrow(narrow, {.job = "b"}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Narrow(root, {.job = "a/read-only"}).status()));
}

TEST(Ticket, AnyChangeToASecretIsRefused) {
  const Ticket root = SampleTicket();
  const std::string secret = Narrow(root, {.job = "job", .read_only = true})->secret;
  std::mt19937 random(1);
  for (size_t place = 0; place < secret.size(); ++place) {
    std::string changed = secret;
    changed[place] = static_cast<char>(changed[place] ^ (1 + random() % 255));
    EXPECT_TRUE(absl::IsUnauthenticated(CheckSecret(root.secret, changed).status()));
    EXPECT_TRUE(
        absl::IsUnauthenticated(CheckSecret(root.secret, secret.substr(0, place)).status()));
  }
  EXPECT_FALSE(CheckSecret(NewRootSecret(), secret).ok());
}

TEST(StandingTicket, NamesTheAdvertisedAddressOrElseTheListeningOne) {
  const auto address = [](const std::string& advertise) {
    const auto ticket = StandingTicket({.listen_host = "::1", .port = 5, .advertise = advertise});
    return ticket.ok() ? ticket->address : "refused";
  };
  EXPECT_EQ(address(""), "[::1]:5");
  EXPECT_EQ(address("head"), "head:5");
  EXPECT_EQ(address("head:7"), "head:7");
  for (const char* host : {"fd00::1", "[fd00::1]"}) EXPECT_EQ(address(host), "[fd00::1]:5");
  for (const char* wrong : {":7", "7000", "head:http", "[::]:7", "a b", "http://head"}) {
    EXPECT_EQ(address(wrong), "refused") << wrong;
  }
}

}  // namespace
}  // namespace muster
