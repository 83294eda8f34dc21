#include "client/report/verdict.h"

#include <csignal>
#include <random>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/report/sample_job.h"

namespace muster {
namespace {

using testing::HasSubstr;
using testing::Not;

class VerdictTest : public testing::Test {
 protected:
  VerdictTest() {
    verdict_.set_result(v1::Verdict::FAILED);
    verdict_.set_cause(v1::Verdict::TASK_FAILED);
    verdict_.set_summary("worker:2 on n2 exited with code 7");
    *verdict_.add_culprits() = RunningJob(2, 2).tasks(2);
    verdict_.set_fallen("worker:0-1,3");
    verdict_.set_fallen_count(3);
  }

  v1::TaskState& State() { return *verdict_.mutable_culprits(0)->mutable_state(); }
  v1::Exit& Exit() { return *State().mutable_exit(); }
  std::string Text(const Style& style = {}) {
    return FormatVerdict(verdict_, {"0123456789ab", "--ticket t"}, style);
  }

  v1::Verdict verdict_;
};

TEST_F(VerdictTest, NamesTheCulpritItsLastWordsAndTheFallen) {
  Exit().set_stderr_tail("Traceback:\n  line 3\nValueError: bad\n");
  EXPECT_EQ(Text(),
            "muster: the job failed: worker:2 on n2 exited with code 7\n"
            "  at fault: worker:2 on n2, rank 2, pid 102\n"
            "  last stderr of worker:2:\n"
            "  | Traceback:\n"
            "  |   line 3\n"
            "  | ValueError: bad\n"
            "  3 other tasks failed or had to be stopped as a result: worker:0-1,3\n"
            "  more: muster logs 0123456789ab --task worker:2 --ticket t\n");
}

TEST_F(VerdictTest, SuccessIsSilentUnlessItHasNotes) {
  verdict_.Clear();
  verdict_.set_result(v1::Verdict::SUCCEEDED);
  EXPECT_EQ(Text(), "");
  verdict_.add_notes("the sidecar exited with code 1");
  EXPECT_EQ(Text(), "muster: the job succeeded, but:\n  note: the sidecar exited with code 1\n");
}

TEST_F(VerdictTest, AStopIsOneLine) {
  verdict_.set_result(v1::Verdict::STOPPED);
  verdict_.set_summary("stopped by SIGINT");
  EXPECT_EQ(Text(), "muster: stopped by SIGINT\n");
}

TEST_F(VerdictTest, SaysWhetherMusterSentTheSignal) {
  Exit().set_signal(SIGKILL);
  EXPECT_THAT(Text(), HasSubstr("SIGKILL was not sent by Muster"));
  Exit().set_induced(true);
  EXPECT_THAT(Text(), HasSubstr("Muster was already stopping the task when SIGKILL ended it"));
}

TEST_F(VerdictTest, ClaimsOutOfMemoryOnlyOnEvidence) {
  Exit().set_signal(SIGKILL);
  EXPECT_THAT(Text(), Not(HasSubstr("memory")));
  Exit().set_out_of_memory("the kernel counted 1 OOM kill");
  EXPECT_THAT(Text(), HasSubstr("out of memory: the kernel counted 1 OOM kill"));
}

TEST_F(VerdictTest, ShowsTheErrorFileUnlessStderrSaysTheSame) {
  Exit().set_error_file("ValueError: bad");
  Exit().set_stderr_tail("cleaning up\n");
  EXPECT_THAT(Text(), HasSubstr("  | cleaning up\n  its error file:\n  | ValueError: bad\n"));
  Exit().set_stderr_tail("[rank2]: ValueError: bad\n");
  EXPECT_THAT(Text(), Not(HasSubstr("error file")));
}

TEST_F(VerdictTest, AFailedFinalizerShowsItsOwnStderr) {
  verdict_.set_cause(v1::Verdict::FINALIZER_FAILED);
  Exit().set_stderr_tail("trained\n");
  State().mutable_finalizer()->set_stderr_tail("upload refused\n");
  EXPECT_THAT(Text(), testing::AllOf(HasSubstr("upload refused"), Not(HasSubstr("trained"))));
}

TEST_F(VerdictTest, QuotesLinesAsATerminalShowedThem) {
  Exit().set_stderr_tail(Printable("10%\r50%\r90%\r\n\x1b[1;31mred\x1b[0m text\n"));
  EXPECT_THAT(Text(), HasSubstr("  | 90%\n  | red text\n"));
}

TEST_F(VerdictTest, AnyStderrFitsTheScreenAndHoldsNoControlCodes) {
  std::mt19937 random(1);
  for (int i = 0; i < 20; ++i) verdict_.add_notes("a finalizer failed");
  for (int round = 0; round < 300; ++round) {
    std::string tail;
    for (size_t left = random() % 4096; left > 0; --left) {
      tail += random() % (1 + round) == 0 ? '\n' : static_cast<char>(random());
    }
    Exit().set_stderr_tail(tail + "\nthe last word\n");
    const std::string text = Text({.columns = 80, .rows = 24});
    int rows = -1;
    for (const absl::string_view line : absl::StrSplit(text, '\n'))
      rows += 1 + TextWidth(line) / 80;
    EXPECT_LT(rows, 24) << text;
    EXPECT_EQ(Printable(text), text);
    EXPECT_THAT(text, HasSubstr("| the last word\n"));
  }
}

}  // namespace
}  // namespace muster
