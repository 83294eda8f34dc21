#include "client/logs/printer.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "client/logs/since.h"
#include "proto/limits.h"
#include "tests/unit/logs/chunks.h"

namespace muster {
namespace {

// Prints to files, on a clock that the test moves.
class PrinterTest : public testing::Test {
 protected:
  PrinterTest() { Start({}); }

  void Start(RenderOptions options) {
    out_ = *OpenFile(scratch_ / "out", O_WRONLY | O_CREAT | O_TRUNC);
    err_ = *OpenFile(scratch_ / "err", O_WRONLY | O_CREAT | O_TRUNC);
    options.out = out_.get();
    options.err = err_.get();
    printer_.emplace(options);
  }
  void Write(v1::LogChunk chunk) {
    chunk.set_time(seconds_);
    printer_->Write(chunk, Now());
  }
  void Print(int task, absl::string_view bytes) { Write(Chunk(task, bytes)); }
  void Pass(double seconds) {
    seconds_ += seconds;
    printer_->Refresh(Now());
  }
  std::string Out(const char* name = "out") {
    Pass(0);
    return *ReadFile(scratch_ / name);
  }
  std::string Finished() {
    printer_->EndLines();
    return Out();
  }
  absl::Time Now() const { return absl::UnixEpoch() + absl::Seconds(seconds_); }

  ScratchDirectory scratch_;
  Fd out_;
  Fd err_;
  std::optional<Printer> printer_;
  double seconds_ = 0;
};

TEST_F(PrinterTest, LinesInPiecesComeOutWholeOnTheirOwnStreams) {
  Print(0, "he");
  Print(1, "step 1 ");
  Pass(60);
  Write(Chunk(0, "oops\n", 0, kErr));
  Print(1, "done\r\n\n");
  Print(0, "llo\nno newline");
  EXPECT_EQ(Finished(),
            "[worker:1] step 1 done\n[worker:1] \n[worker:0] hello\n[worker:0] no newline\n");
  EXPECT_EQ(Out("err"), "[worker:0] oops\n");
}

TEST_F(PrinterTest, AnyChunkingRendersTheSame) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::string bytes =
        absl::StrReplaceAll(RandomText(random, "ab \r\n\n\xff^", 60), {{"^", "\x1b[A"}});
    const RenderOptions options = {.format = static_cast<RenderOptions::Format>(seed % 3)};
    Start(options);
    Print(0, bytes);
    const std::string whole = Finished();
    Start(options);
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = 1 + random() % 5;
      Print(0, bytes.substr(at, size));
      Pass(0);
    }
    ASSERT_EQ(Finished(), whole) << seed;
  }
}

TEST_F(PrinterTest, BarsAreThinnedAndEndWithTheirLastFrame) {
  for (int percent = 0; percent <= 100; ++percent, seconds_ += 0.125) {
    Print(0, absl::StrCat("\r", percent, "%"));
  }
  Print(0, "\n");
  EXPECT_EQ(Out(), "[worker:0] 0%\n[worker:0] 40%\n[worker:0] 80%\n[worker:0] 100%\n");
}

TEST_F(PrinterTest, ABarThatStandsStillShowsItsFrameOnce) {
  Print(0, "\r10%");
  Pass(1);
  EXPECT_EQ(Out(), "[worker:0] 10%\n");
  Pass(10);
  Print(0, "\n");
  EXPECT_EQ(Out(), "[worker:0] 10%\n");
}

TEST_F(PrinterTest, AnInnerBarAddsNoLineForEachFrame) {
  Print(0, "\router");
  for (int i = 0; i < 50; ++i) Print(0, absl::StrCat("\n\rinner ", i, "\x1b[A"));
  EXPECT_EQ(Finished(), "[worker:0] outer\n[worker:0] inner 0\n[worker:0] inner 49\n");
}

TEST_F(PrinterTest, APromptShowsSoonAndItsLineGoesOn) {
  Print(0, "(Pdb) ");
  Pass(0.25);
  EXPECT_EQ(Out(), "[worker:0] (Pdb) ");
  Print(0, "42\n");
  EXPECT_EQ(Out(), "[worker:0] (Pdb) 42\n");
}

TEST_F(PrinterTest, OfSeveralPromptsTheFirstShowsAfterASilence) {
  Print(1, "Go on? ");
  Print(0, "Go on? ");
  Pass(1);
  EXPECT_EQ(Out(), "");
  Pass(1);
  EXPECT_EQ(Out(), "[worker:0] Go on? ");
}

TEST_F(PrinterTest, TheEndOfAStdioBlockIsNoPrompt) {
  Write(Chunk(0, "loss: ", 8192 - 6));
  Pass(60);
  EXPECT_EQ(Out(), "");
}

TEST_F(PrinterTest, AnInterruptedLineIsRepeatedWhole) {
  Print(0, "loading");
  Pass(3);
  Print(1, "hi\n");
  Print(0, " done\n");
  EXPECT_EQ(Out(), "[worker:0] loading\n[worker:1] hi\n[worker:0] loading done\n");
}

TEST_F(PrinterTest, ALineTooLongToHoldIsPrefixedOnce) {
  for (const bool fold : {false, true}) {
    Start({.fold = fold});
    for (int i = 0; i < 20; ++i) Print(0, std::string(kMiB, 'x'));
    EXPECT_GT(Out().size(), 16 * kMiB);
    Print(0, "\nnext\n");
    EXPECT_TRUE(Finished() == "[worker:0] " + std::string(20 * kMiB, 'x') + "\n[worker:0] next\n");
  }
}

TEST_F(PrinterTest, GapsAndAttemptsAreMarkedOnStderr) {
  Print(0, "cut");
  v1::LogChunk later = Chunk(0, "on\n", 2051);
  later.set_dropped(2051);
  Write(later);
  v1::LogChunk again = Chunk(0, "again\n");
  again.set_attempt(1);
  Write(again);
  EXPECT_EQ(Out(), "[worker:0] cut\n[worker:0] on\n[worker:0] again\n");
  EXPECT_THAT(Out("err"), testing::MatchesRegex("muster: --- gap: 2(.0)? KiB of the stdout of "
                                                "worker:0 .*attempt 1 ---\n"));
}

TEST_F(PrinterTest, ManyGapsInARowAreReportedTogether) {
  for (int64_t i = 1; i <= 100; ++i) {
    v1::LogChunk chunk = Chunk(0, "y\n", 4 * i);
    chunk.set_dropped(2);
    Write(chunk);
  }
  Finished();
  EXPECT_EQ(Out("err"),
            "muster: --- gap: 2 B of the stdout of worker:0 dropped ---\n"
            "muster: --- gap: 198 B of the stdout of worker:0 dropped ---\n");
}

TEST_F(PrinterTest, JsonHoldsAnyBytes) {
  Start({.format = RenderOptions::kJson});
  Write(Chunk(0, "\"é\\\t\n\xff\n", 0, kErr));
  const std::string label = R"({"time":"1970-01-01T00:00:00.000000Z","task":"worker:0",)"
                            R"("host":"","attempt":0,"stream":"stderr",)";
  EXPECT_EQ(Out(), absl::StrCat(label, R"("text":"\"é\\\u0009"})", "\n", label,
                                R"("text":"\\xff","base64":"/w=="})", "\n"));
}

TEST_F(PrinterTest, FoldingKeepsEachTasksOrderAndRepeats) {
  Start({.fold = true});
  for (int task = 0; task < 3; ++task) {
    Print(task, absl::StrCat("rank ", task, "\nsame\nsame\n", task == 0 ? "alone\n" : "bye\n"));
  }
  EXPECT_EQ(Out(), "");
  Pass(1);
  EXPECT_EQ(Out(),
            "[worker:0] rank 0\n[worker:1] rank 1\n[worker:2] rank 2\n[worker:0-2] same\n"
            "[worker:0-2] same\n[worker:0] alone\n[worker:1-2] bye\n");
}

TEST(LineFolderTest, EveryLineOfEveryTaskComesOutOnce) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    LineFolder folder;
    std::map<std::pair<int, std::string>, int> owed;
    const auto show = [&](const LineFolder::Line& line) {
      const TaskRanges tasks = *ParseSelector(line.tasks);
      for (int task = 0; task < 4; ++task) {
        if (Matches(tasks, MakeTaskId("worker", task))) --owed[{task, std::string(line.text)}];
      }
    };
    for (int i = 0; i < 300; ++i) {
      const int task = static_cast<int>(random() % 4);
      const std::string text = RandomText(random, "ab", 2);
      ++owed[{task, text}];
      folder.Add(Chunk(task, ""), text, absl::FromUnixSeconds(i));
      folder.Release(absl::FromUnixSeconds(i - 20), show);
    }
    folder.Release(absl::InfiniteFuture(), show);
    ASSERT_THAT(owed, testing::Each(testing::Pair(testing::_, 0))) << seed;
  }
}

TEST(SinceTest, ReadsAgesAndTimes) {
  const absl::TimeZone zone = absl::FixedTimeZone(3600);
  const absl::Time now = absl::FromCivil(absl::CivilMinute(2024, 5, 1, 15, 0), zone);
  for (const char* text :
       {"30m", "-30m", "30m ago", "1800", "14:30", "14:30:00", "2024-05-01 14:30",
        "2024-05-01T14:30:00", "2024-05-01T13:30:00Z", "@1714570200"}) {
    EXPECT_EQ(ParseSince(text, now, zone).value_or(now), now - absl::Minutes(30)) << text;
  }
  EXPECT_EQ(*ParseSince("today", now, zone), *ParseSince("2024-05-01", now, zone));
  for (const char* text : {"", "soon", "25:00", "2024-13-01"}) {
    EXPECT_FALSE(ParseSince(text, now, zone).ok()) << text;
  }
}

}  // namespace
}  // namespace muster
