#include "deploy/plan/host_list.h"

#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Such as "ann@n1#2201=4 n2". Or the error.
std::string ShowHosts(const HostList& list, const absl::Status& status) {
  if (!status.ok()) return std::string(status.message());
  return absl::StrJoin(list.Hosts(), " ", [](std::string* out, const Host& host) {
    if (!host.gateways.empty()) absl::StrAppend(out, host.gateways, "!");
    absl::StrAppend(out, host.user, host.user.empty() ? "" : "@", host.name);
    if (host.port > 0) absl::StrAppend(out, "#", host.port);
    if (host.slots > 0) absl::StrAppend(out, "=", host.slots);
  });
}

std::string FromList(absl::string_view text) {
  HostList list;
  return ShowHosts(list, list.Add(text));
}

std::string FromFile(absl::string_view text) {
  HostList list;
  return ShowHosts(list, list.AddFile(text, "hosts"));
}

TEST(Hosts, RangesKeepTheirWidthAndOrder) {
  EXPECT_EQ(FromList("a,n[08-09,11]"), "a n08 n09 n11");
  EXPECT_EQ(FromList("n[9-10],n2"), "n9 n10 n2");
  EXPECT_EQ(FromList("r[1-2]n[0-1]-ib:2"), "r1n0-ib=2 r1n1-ib=2 r2n0-ib=2 r2n1-ib=2");
  EXPECT_EQ(FromList("10.0.0.[1-2] b, c,\nd"), "10.0.0.1 10.0.0.2 b c d");
}

TEST(Hosts, Ipv6AddressesMayBeBareOrBracketed) {
  EXPECT_EQ(FromList("::1,fd00::4,[fd00::5]:4,ann@[fe80::1%eth0],fd00::[6-7]"),
            "::1 fd00::4 fd00::5=4 ann@fe80::1%eth0 fd00::6 fd00::7");
}

TEST(Hosts, OtherLaunchersFilesAreRead) {
  EXPECT_EQ(FromFile("ann@n1 port=2201 slots=4 max_slots=8\nn2 slots = 2\nn3 max-slots=3\n"),
            "ann@n1#2201=4 n2=2 n3=3");
  EXPECT_EQ(FromFile("head slots=0\nn[1-3]\n^n2 // broken\n"), "n1 n3");
  EXPECT_EQ(FromFile("n1:4 binding=rr user=ann\nn2:2\n"), "ann@n1=4 n2=2");
  EXPECT_EQ(FromFile("ssh:ann@n[1-2],n3\nn4*2"), "ann@n1 ann@n2 n3 n4=2");
}

TEST(Hosts, SchedulersFilesAreRead) {
  EXPECT_EQ(FromFile("a 4\nb\t2 user=ann\nc 0\n"), "a=4 ann@b=2");
  EXPECT_EQ(FromFile("a 4 b 2 \n"), "a=4 b=2");
  EXPECT_EQ(FromFile("a 4 ann@b 2\n"), "a=4 ann@b=2");
  EXPECT_EQ(FromList("a 4 b 2 c"), "a=4 b=2 c");
  EXPECT_EQ(FromFile("a 4 all.q@a UNDEFINED\r\nb 2 all.q@b 0,0:0,1\na 1 gpu.q@a <NULL>\nc 3 q@c"),
            "a=5 b=2 c=3");
}

TEST(Hosts, GatewaysComeBeforeTheHost) {
  EXPECT_EQ(FromList("gw!n[1-2]:4,ann@gw!inner!bob@n3"), "gw!n1=4 gw!n2=4 ann@gw,inner!bob@n3");
  EXPECT_EQ(FromFile("east!n1\nwest!n1\n"), "east!n1 west!n1");
}

TEST(Hosts, AnAnsibleInventoryIsRefusedByName) {
  for (const char* text : {"[gpu]\nn1", "n0\n [gpu_nodes] # ours", "[all:vars]", "[a:children]",
                           "n[01:04]", "n1 ansible_host=10.0.0.1", "all:\n  hosts:\n", "---\n"}) {
    EXPECT_THAT(FromFile(text), HasSubstr("Ansible inventory")) << text;
  }
  EXPECT_EQ(FromFile("[fd00::a]\nansible_n[1-2]\n"), "fd00::a ansible_n1 ansible_n2");
}

TEST(Hosts, ARepeatedHostHasASlotForEachMention) {
  EXPECT_EQ(FromFile("n1\nn2\nn1\nn1\n"), "n1=3 n2=1");
  EXPECT_EQ(FromList("n1:2,n1:3,n2"), "n1=5 n2");
  EXPECT_EQ(FromFile("gw port=1\ngw port=2"), "gw#1 gw#2");
}

TEST(Hosts, AnythingElseIsAnErrorWithFileAndLine) {
  for (const char* line : {"n1 4 4",
                           "n1:4 4",
                           "n1 4 n2",
                           "n1 n2 4",
                           "!n1",
                           "gw!",
                           "-gw!n1",
                           "g%h!n1",
                           "a;b@gw!n1",
                           "n1,4",
                           "n1 slots",
                           "n1 slots=",
                           "n1 slots=-1",
                           "n1 slots=4.5",
                           "n1 gpus=4",
                           "n1:4 slots=4",
                           "n1:",
                           "n1:4:8",
                           "n1:22022",
                           "n[1-",
                           "n]1[",
                           "n[3-1]",
                           "n[]",
                           "n[a-c]",
                           "-oProxyCommand=x",
                           "ann@-x",
                           "-l@n1",
                           "@n1",
                           "ann@",
                           "n1;ls",
                           "$(n1)",
                           "\"n1\"",
                           "n1\xc2\xa0slots=4",
                           "10.0.0.1 n1",
                           "slots=4",
                           "n1 port=0",
                           "#include more"}) {
    EXPECT_THAT(FromFile(absl::StrCat("# hosts\r\nn0\r\n", line, "\r\n")), StartsWith("hosts:3: "))
        << line;
  }
  EXPECT_THAT(FromFile("# none\n\n"), HasSubstr("names no host"));
  EXPECT_THAT(FromList(""), HasSubstr("names no host"));
  EXPECT_THAT(FromFile(std::string("\xff\xfen\0001\0", 6)), HasSubstr("save it as UTF-8"));
}

TEST(Hosts, HugeRangesAreRefusedBeforeTheyAreMade) {
  for (const char* list : {"n[1-999999999999]", "n[1-9999][1-9999][1-9999][1-9999][1-9999]"}) {
    EXPECT_THAT(FromList(list), HasSubstr("the limit is 1048576"));
  }
  EXPECT_THAT(FromList("n[1-99999999999999999999999]"), HasSubstr("is not a range"));
  EXPECT_THAT(FromList(absl::StrCat(std::string(100000, 'n'), "[1-999999]")),
              HasSubstr("at most 253"));
}

TEST(HostsProperty, EverySpellingOfAListReadsTheSame) {
  for (int seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](std::vector<std::string> choices) {
      return choices[random() % choices.size()];
    };
    std::vector<Host> hosts;
    std::string text = pick({"", "\xEF\xBB\xBF"});
    const std::string end = pick({"\n", "\r\n", "\r"});
    for (int line = 0, lines = 1 + static_cast<int>(random() % 6); line < lines; ++line) {
      const std::string stem = absl::StrCat(pick({"n", "gpu-", "a.b_"}), line, "x");
      const int first = static_cast<int>(random() % 120);
      const int last = first + static_cast<int>(random() % 3);
      const int width = 1 + static_cast<int>(random() % 4);
      const int slots = 1 + static_cast<int>(random() % 3);
      const std::string user = pick({"", "ann"});
      std::vector<std::string> numbers;
      for (int i = first; i <= last; ++i) {
        numbers.push_back(absl::StrFormat("%0*d", width, i));
        hosts.push_back({stem + numbers.back(), user, 0, slots});
      }
      const std::string word = absl::StrCat(
          user, user.empty() ? "" : "@", stem, "[",
          pick({absl::StrJoin(numbers, ","), numbers.front() + "-" + numbers.back()}), "]");
      const std::string count = pick({":", "*", " ", " slots=", "\tslots = ", "  max_slots="});
      absl::StrAppend(&text, pick({"", end, "# n9, n8" + end}), pick({"", " ", "\t"}), word, count,
                      slots, pick({"", " ", " # old", ","}),
                      line + 1 < lines ? end : pick({"", end}));
    }
    HostList list;
    ASSERT_EQ(list.AddFile(text, "hosts"), absl::OkStatus()) << "seed " << seed;
    ASSERT_TRUE(list.Hosts() == hosts) << "seed " << seed;
  }
}

TEST(HostsProperty, NoTextYieldsANameThatAShellOrSshWouldMisread) {
  const std::vector<std::string> pieces = {"n",     "1", "-", "[", "]",    ",",     ":",
                                           "::",    "@", " ", "=", "*",    "^",     "\n",
                                           "slots", "'", ";", "$", "\xff", "[1-2]", "!"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 50000; ++round) {
    std::string text;
    for (size_t i = random() % 8; i > 0; --i) text += pieces[random() % pieces.size()];
    HostList list;
    if (!list.AddFile(text, "hosts").ok()) continue;
    ++accepted;
    for (const Host& host : list.Hosts()) {
      ASSERT_FALSE(host.name.empty() || host.name[0] == '-' || host.user.starts_with('-')) << text;
      ASSERT_FALSE(host.gateways.starts_with('-')) << text;
      ASSERT_EQ(host.gateways.find_first_of("[] =*^\n';$\xff"), std::string::npos) << text;
      ASSERT_EQ(host.name.find_first_of("[], @=*^\n';$\xff"), std::string::npos) << text;
    }
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace muster
