#include <random>

#include "base/address.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "gmock/gmock.h"
#include "proto/shape.h"
#include "proto/tasks.h"

namespace muster {
namespace {

TEST(Durations, ReadAsUsersTypeThem) {
  EXPECT_EQ(*ParseDuration("500ms"), absl::Milliseconds(500));
  EXPECT_EQ(*ParseDuration("1.5"), absl::Milliseconds(1500));
  EXPECT_EQ(*ParseDuration("1h30m"), absl::Minutes(90));
  EXPECT_EQ(*ParseDuration("7d"), absl::Hours(168));
  for (const char* wrong : {"", "-1", "-1s", "inf", "nan", "10 minutes", "d", "1e400"}) {
    EXPECT_FALSE(ParseDuration(wrong).ok()) << wrong;
  }
}

TEST(Durations, AreRoundedForReading) {
  EXPECT_EQ(HumanDuration(absl::Microseconds(12400)), "12ms");
  EXPECT_EQ(HumanDuration(absl::Microseconds(999900)), "1s");
  EXPECT_EQ(HumanDuration(absl::Seconds(9.97)), "10s");
  EXPECT_EQ(HumanDuration(absl::Seconds(59.9)), "1m");
  EXPECT_EQ(HumanDuration(absl::Seconds(125)), "2m05s");
  EXPECT_EQ(HumanDuration(absl::Hours(52)), "2d04h");
}

TEST(Sizes, ArePowersOf1024) {
  EXPECT_EQ(*ParseBytes("512"), 512);
  EXPECT_EQ(*ParseBytes("1.5GiB"), int64_t{3} << 29);
  EXPECT_EQ(*ParseBytes("8gb"), int64_t{8} << 30);
  EXPECT_EQ(HumanBytes(int64_t{3} << 29), "1.5 GiB");
  for (const char* wrong : {"", "G", "-1M", "nan", "9999999P", "5x"}) {
    EXPECT_FALSE(ParseBytes(wrong).ok()) << wrong;
  }
}

TEST(Signals, HaveNames) {
  EXPECT_EQ(*ParseSignal("usr1"), 10);
  EXPECT_EQ(*ParseSignal("SIGTERM"), 15);
  EXPECT_EQ(SignalName(*ParseSignal("9")), "SIGKILL");
  EXPECT_FALSE(ParseSignal("0").ok());
}

TEST(Addresses, BracketIpv6) {
  EXPECT_EQ(JoinHostPort("fd00::1", 7), "[fd00::1]:7");
  EXPECT_EQ(SplitHostPort("[fd00::1]:7")->host, "fd00::1");
  EXPECT_EQ(SplitHostPort(":7")->port, 7);
  for (const char* wrong : {"fd00::1", "n1", "n1:", "n1:65536", "[::1:7"}) {
    EXPECT_FALSE(SplitHostPort(wrong).ok()) << wrong;
  }
}

TEST(Addresses, AreLoopbackOnlyIfTheyAre) {
  for (const char* host : {"127.0.1.1", "::1", "::ffff:127.0.0.1", "localhost"}) {
    EXPECT_TRUE(IsLoopback(host)) << host;
  }
  EXPECT_FALSE(IsLoopback("10.0.0.127"));
}

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("größe\t\xf0\x9f\x99\x82\n"), "größe\t\xf0\x9f\x99\x82\n");
  EXPECT_EQ(Printable("\x1b[2J\xff\xc0\x80\xed\xa0\x80"), R"(\x1b[2J\xff\xc0\x80\xed\xa0\x80)");
}

TEST(Printable, FitsAProtoStringWhateverTheBytes) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string bytes(random() % 8, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() | (random() % 2 << 7));
    v1::Notice notice;
    notice.set_text(Printable(bytes));
    ASSERT_TRUE(notice.ParseFromString(notice.SerializeAsString())) << notice.text();
  }
}

TEST(Selectors, ReadWhatIsWritten) {
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    std::vector<v1::TaskId> all;
    std::vector<v1::TaskId> some = {MakeTaskId("chief", 0)};
    std::vector<bool> chosen;
    for (int i = 0; i < 40; ++i) {
      all.push_back(MakeTaskId(i % 2 == 0 ? "ps" : "my-worker", i / 2));
      chosen.push_back(random() % 2 == 0);
      if (chosen.back()) some.push_back(all.back());
    }
    const TaskRanges selector = *ParseSelector(FormatTasks(some));
    for (size_t i = 0; i < all.size(); ++i) ASSERT_EQ(Matches(selector, all[i]), chosen[i]);
  }
}

TEST(Selectors, RefuseTheRest) {
  for (const char* wrong : {"", "3", "worker:", "worker:3-1", "worker:-1", "a,,b", "a:1:2"}) {
    EXPECT_FALSE(ParseSelector(wrong).ok()) << wrong;
  }
}

TEST(Policies, AreRefusedWithTheNameOfTheField) {
  v1::Policy policy;
  EXPECT_TRUE(CheckPolicy(policy).ok());
  policy.set_hang_timeout_s(-1);
  EXPECT_THAT(CheckPolicy(policy).ToString(), testing::HasSubstr("hang_timeout_s"));
}

TEST(Shapes, AreRefusedPastTheLimitWithItsNumber) {
  v1::Shape shape;
  v1::Role& role = *shape.add_roles();
  role.set_name("worker");
  role.set_count(1 << 20);
  EXPECT_TRUE(CheckShape(shape).ok());
  role.set_count((1 << 20) + 1);
  EXPECT_THAT(CheckShape(shape).ToString(), testing::HasSubstr("1048576"));
}

}  // namespace
}  // namespace muster
