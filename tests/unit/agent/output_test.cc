#include <array>
#include <random>
#include <thread>

#include "client/agent/output/backlog.h"
#include "client/agent/output/recent_output.h"
#include "client/agent/output/task_output.h"
#include "client/agent/task/frameworks.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

// Feeds two streams into a small backlog, as the agent's loop would.
class BacklogTest : public testing::Test {
 protected:
  void Make(const std::string& directory) {
    backlog_.emplace(directory,
                     Backlog::Limits{.memory_bytes = 20'000, .spill_after = absl::ZeroDuration()});
  }

  void Produce() {
    std::mt19937 random(7);
    for (int i = 0; i < 1002; ++i) {
      while (backlog_->full()) std::this_thread::yield();
      v1::LogChunk chunk;
      chunk.set_end(i >= 1000);
      chunk.set_stream((chunk.end() ? i : random()) % 2 == 0 ? v1::LogChunk::STDOUT
                                                             : v1::LogChunk::STDERR);
      std::string& stream = sent_[chunk.stream()];
      chunk.set_offset(std::ssize(stream));
      chunk.set_data(std::string(random() % 2000, static_cast<char>(i)));
      stream += chunk.data();
      backlog_->Push(std::move(chunk));
    }
    backlog_->Interrupt();
  }

  void Consume() {
    for (Chunks chunks; !(chunks = backlog_->Pop(3000)).empty();) {
      for (const v1::LogChunk& chunk : chunks) {
        std::string& stream = received_[chunk.stream()];
        stream.append(chunk.dropped(), '?');
        EXPECT_EQ(chunk.offset(), std::ssize(stream));
        stream += chunk.data();
        dropped_ += chunk.dropped();
        ends_ += chunk.end() ? 1 : 0;
      }
    }
  }

  std::optional<Backlog> backlog_;
  std::array<std::string, 2> sent_;
  std::array<std::string, 2> received_;
  int64_t dropped_ = 0;
  int ends_ = 0;
};

TEST_F(BacklogTest, KeepsEverythingForAnAbsentReader) {
  Make(testing::TempDir());
  Produce();
  Consume();
  EXPECT_TRUE(received_ == sent_);
}

TEST_F(BacklogTest, KeepsTheOrderWhileAReaderRacesTheDisk) {
  Make(testing::TempDir());
  std::thread reader([this] { Consume(); });
  Produce();
  reader.join();
  EXPECT_TRUE(received_ == sent_);
}

TEST_F(BacklogTest, WithoutADiskKeepsTheTailAndCountsTheRest) {
  Make("/dev/null/no-directory");
  Produce();
  Consume();
  EXPECT_GT(dropped_, 0);
  EXPECT_EQ(ends_, 2);
  for (const int stream : {0, 1}) {
    ASSERT_EQ(received_[stream].size(), sent_[stream].size());
    EXPECT_EQ(received_[stream].back(), sent_[stream].back());
  }
}

TEST(Backlog, WaitsForAnAbsentReaderOnlyOnce) {
  // With a wait each time that it is full, this would take many minutes.
  Backlog backlog(testing::TempDir(), {.memory_bytes = 1, .spill_after = absl::Milliseconds(500)});
  for (int i = 0; i < 2000; ++i) {
    while (backlog.full()) std::this_thread::yield();
    backlog.Push({});
  }
  EXPECT_EQ(backlog.Pop(kGiB).size(), 2000);
}

TEST(ReadableTail, ShowsWhatATerminalWouldHaveLeft) {
  EXPECT_EQ(ReadableTail("10%\r50%\r90%\r\n\x1b[1;31mError\x1b[0m \xff\n"), "90%\nError \\xff\n");
}

TEST(ReadableTail, IsCutAtALineOrElseAtACharacter) {
  const std::string line(3000, 'b');
  EXPECT_EQ(ReadableTail(absl::StrCat(std::string(1500, 'a'), "\n", line)), line);
  std::string euros;
  for (int i = 0; i < 2000; ++i) euros += "€";
  EXPECT_EQ(ReadableTail(euros), euros.substr(0, 4095));
}

TEST(ErrorFileMessage, IsTheInnerMessage) {
  EXPECT_EQ(
      ErrorFileMessage(R"({"message": {"message": "KeyError: \"\u00e9\"\n", "extraInfo": {}}})"),
      "KeyError: \"é\"\n");
  EXPECT_EQ(ErrorFileMessage(R"({"message": "cut of)"), "cut of");
  EXPECT_LE(ErrorFileMessage(std::string(9000, '\xff')).size(), kMaxTailBytes);
}

}  // namespace
}  // namespace muster
