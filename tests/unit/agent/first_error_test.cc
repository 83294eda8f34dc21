#include "proto/errors/first_error.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "client/agent/output/recent_output.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Error = v1::TaskError;

constexpr char kGlooLoss[] =
    "RuntimeError: [gloo/transport/tcp/pair.cc:554] Connection closed by peer [10.0.0.1]:7";
constexpr char kWatchdog[] =
    "[rank1]:[E102 13:11:15.923898835 ProcessGroupNCCL.cpp:685] Watchdog caught collective "
    "operation timeout\n";
constexpr char kDuring[] =
    "\nDuring handling of the above exception, another exception occurred:\n\n";

std::string Raised(absl::string_view message, absl::string_view outermost = "<module>") {
  return absl::StrCat("Traceback (most recent call last):\n  File \"train.py\", line 7, in ",
                      outermost, "\n    step()\n", message, "\n");
}
std::string Logged(absl::string_view message) { return Raised(message, "upload"); }
std::string OfRank(int rank, const std::string& text) {
  const std::string prefix = absl::StrCat("[rank", rank, "]: ");
  return prefix + absl::StrReplaceAll(text.substr(0, text.size() - 1), {{"\n", "\n" + prefix}}) +
         "\n";
}

TEST(FirstError, HasTheKindOfWhatEndedTheTask) {
  const std::string own = Raised("ValueError: bad batch");
  const std::string launcher =
      Raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ");
  const std::pair<std::string, Error::Kind> cases[] = {
      {"step 1\nstep 2\n", Error::NONE},
      {own, Error::OWN},
      {Raised(kGlooLoss), Error::LOST_PEER},
      {" 50%|##  | 5/10" + OfRank(3, Raised(kGlooLoss)), Error::LOST_PEER},
      {Raised("ConnectionResetError: [Errno 104] Connection reset by peer"), Error::OWN},
      {Raised("torch.distributed.DistNetworkError: Connection reset by peer"), Error::LOST_PEER},
      {Raised("torch.distributed.DistNetworkError: The server socket has failed to listen"),
       Error::OWN},
      {Raised("RuntimeError: Application timeout caused pair closure"), Error::PEER_TIMEOUT},
      {Raised("DistBackendError: NCCL error\nncclRemoteError: A call failed"),
       Error::COMMUNICATION},
      {absl::StrCat(kWatchdog, "Fatal Python error: Aborted\n"), Error::PEER_TIMEOUT},
      {absl::StrCat(kWatchdog, "Fatal Python error: Segmentation fault\n"), Error::PEER_TIMEOUT},
      {absl::StrCat(Logged("OSError: no metrics"), kWatchdog), Error::PEER_TIMEOUT},
      {absl::StrCat(OfRank(1, own), kWatchdog), Error::OWN},
      {"Terminating process because the JAX distributed service detected: DEADLINE_EXCEEDED\n",
       Error::PEER_TIMEOUT},
      {Raised("grpc.RpcError: DEADLINE_EXCEEDED"), Error::OWN},
      {own + kDuring + Raised(kGlooLoss), Error::OWN},
      {Raised(kGlooLoss) + kDuring + own, Error::LOST_PEER},
      {Logged(kGlooLoss) + own, Error::AFTER_PEER_ERROR},
      {own + "Exception ignored in atexit callback\n" + Logged(kGlooLoss), Error::OWN},
      {Raised(kGlooLoss) + "Exception ignored in: <function __del__>\n" + own, Error::LOST_PEER},
      {Raised(kGlooLoss) + launcher, Error::LOST_PEER},
      {OfRank(0, Raised(kGlooLoss)) + OfRank(1, own) + launcher, Error::OWN},
      {Raised(kGlooLoss) + "E0102 13:00:00.1 7 api.py:9] failed (exitcode: -9)\n" + launcher,
       Error::OWN},
      {"[W102 13:11:15.9 socket.cpp:1] [c10d] The client socket has timed out\n" + own, Error::OWN},
  };
  for (const auto& [text, kind] : cases) EXPECT_EQ(FindFirstError(text).kind(), kind) << text;
}

TEST(FirstError, QuotesTheLastOfSeveralTracebacksWithoutItsPrefix) {
  const Error error =
      FindFirstError(Raised("OSError: survived") + OfRank(2, Raised("KeyError: 'x'")));
  EXPECT_EQ(error.message(), "KeyError: 'x'");
  EXPECT_EQ(error.excerpt(), Raised("KeyError: 'x'"));
}

TEST(FirstError, FindsTheUsersLineInACrashDump) {
  const Error error = FindFirstError(
      "Fatal Python error: Segmentation fault\n\nThread 0x1 (most recent call first):\n"
      "  File \"idle.py\", line 1 in wait\n\nCurrent thread 0x2 (most recent call first):\n"
      "  File \"/usr/lib/python3.12/ctypes.py\", line 2 in call\n  File \"train.py\", line 3 in "
      "main\n");
  EXPECT_THAT(error.message(),
              HasSubstr("Segmentation fault, in File \"train.py\", line 3 in main"));
}

TEST(FirstError, TakesOnlyRanksThatAreAccused) {
  EXPECT_THAT(
      FindFirstError(Raised("RuntimeError: [Rank 0]: Rank 5 failed to pass monitoredBarrier"))
          .named_ranks(),
      ElementsAre(5));
  EXPECT_THAT(FindFirstError(kWatchdog).named_ranks(), ElementsAre());
}

TEST(FirstError, AJobsOwnPatternsComeFirst) {
  UserPatterns patterns;
  patterns["ring broken"] = Error::LOST_PEER;
  patterns["10.0.0.1"] = Error::OWN;
  const auto kind = [&](const std::string& text) {
    return FindFirstError({{.text = text}}, absl::UnixEpoch(), patterns).kind();
  };
  EXPECT_EQ(kind("fatal: ring broken at 3\n"), Error::LOST_PEER);
  EXPECT_EQ(kind(Raised(kGlooLoss)), Error::OWN);
}

TEST(RecentOutput, TellsByTheTimesWhatWasSurvived) {
  const absl::Time now = absl::Now();
  RecentOutput output;
  output.Add(v1::LogChunk::STDERR, Logged(kGlooLoss), now - absl::Minutes(10));
  EXPECT_EQ(output.FirstError({}).kind(), Error::NONE);
  output.Add(v1::LogChunk::STDOUT, Raised("OSError: caught at the top"), now - absl::Seconds(20));
  output.Add(v1::LogChunk::STDERR, kWatchdog, now);
  EXPECT_EQ(output.FirstError({}).kind(), Error::PEER_TIMEOUT);
  EXPECT_NEAR(output.FirstError({}).printed_at(), absl::ToUnixSeconds(now), 1);
}

TEST(RecentOutput, FindsAnErrorBetweenAFloodAndADumpHoweverItIsCut) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::string text(random() % 500'000, ' ');
    for (char& byte : text) byte = static_cast<char>(random());
    absl::StrAppend(&text, "\n\x1b[31m", kWatchdog);
    for (size_t frames = random() % 1000; frames > 0; --frames)
      text += "frame #1: c10d::run() + 0x98\n";
    RecentOutput output;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + random() % (1 << (random() % 19));
      output.Add(v1::LogChunk::STDOUT, absl::string_view(text).substr(at, size), absl::Now());
    }
    const Error error = output.FirstError({});
    EXPECT_EQ(error.kind(), Error::PEER_TIMEOUT) << round;
    EXPECT_EQ(Printable(error.excerpt()), error.excerpt());
  }
}

}  // namespace
}  // namespace muster
