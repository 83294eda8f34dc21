#include "client/keeper/warm/python_command.h"

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

std::vector<std::string> WordsOfShellText(const std::string& text) {
  TaskSpec spec;
  spec.set_shell_command(text);
  return PlainProgramWords(spec);
}

// Each space in `process` stands for a zero byte.
bool RunsAs(const std::string& command, const std::string& process) {
  return IsInterpreterOf(WordsOfShellText(command),
                         absl::StrReplaceAll(process, {{" ", absl::string_view("\0", 1)}}));
}

TEST(PythonCommand, ShellTextHasWordsOnlyIfTheShellWouldDoNothingElse) {
  EXPECT_THAT(WordsOfShellText(" A=/x env B=2 ./a=b/python  t.py --lr=1\n"),
              testing::ElementsAre("./a=b/python", "t.py", "--lr=1"));
  for (const char* text : {"", "A=1", "cd x; python t.py", "rm x\npython t.py", "python t.py >log",
                           "python t.py | tee", "python $(next)", "python *.py", "a && python"}) {
    EXPECT_THAT(WordsOfShellText(text), testing::IsEmpty()) << text;
  }
}

TEST(PythonCommand, AWrapperIsToldFromAnInterpreterAndItsScript) {
  EXPECT_TRUE(RunsAs("python -u t.py", "python -u t.py "));
  EXPECT_TRUE(RunsAs("python t.py", "/versions/3.12/bin/python t.py "));
  EXPECT_TRUE(RunsAs("train a", "/venv/bin/python -s /venv/bin/train a "));
  EXPECT_FALSE(RunsAs("./run.sh a", "python t.py a "));
  EXPECT_FALSE(RunsAs("nice python t.py", "python t.py "));
  EXPECT_FALSE(RunsAs("python t.py", "python t.py a "));
  EXPECT_FALSE(RunsAs("python", ""));
}

}  // namespace
}  // namespace muster
