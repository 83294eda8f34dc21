#include "deploy/code/scripts/find_scripts.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/unit/code/scratch.h"

namespace muster {
namespace {

class FindScriptsTest : public ScratchTest {
 protected:
  void SetUp() override {
    ScratchTest::SetUp();
    for (const char* name : {"train.py", "sub/train.py", "pkg/__main__.py", "pkg/fit.py", "a.R",
                             "src/lib/go.py", ".venv/bin/tool", "tool"}) {
      Put(At(name), name);
    }
    Put(At("a.out"), "\177ELF");
    Put(At("run.sh"), "# Make sure to cd here. It runs train.py.\nset -e\npython train.py \"$@\"");
    Put(At("sub/go"), "#!/bin/bash\ncd \"$(dirname \"$0\")\"\nexec python3 train.py\n");
    Put(At("pull.sh"), "if true; then\n  git pull\nfi\npython train.py\n");
    Put(At("self.sh"), "sh self.sh\n");
    program_.set_cwd(At(""));
  }

  std::string Found() {
    plan_.clear_programs();
    *plan_.add_programs() = program_;
    const Scripts found = FindScripts(plan_);
    return absl::StrJoin(found.scripts(), " ",
                         [](std::string* text, const auto& script) { *text += script.path(); });
  }
  std::string InWords(const std::string& line) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    program_.mutable_argv()->Assign(words.begin(), words.end());
    return Found();
  }
  std::string InText(const std::string& text) {
    program_.set_shell_command(text);
    return Found();
  }

  AgentPlan plan_;
  Program program_;
};

TEST_F(FindScriptsTest, FindsTheScriptBehindWrappersAndLaunchers) {
  for (const char* line :
       {"python train.py", "./train.py -x", ".venv/bin/python3.12 -u -W ignore ./train.py tool",
        "env A=1 numactl -N 0 python train.py", "uv run train.py", "uv run python train.py",
        "conda run -n x python train.py", "torchrun --nnodes 2 train.py", "mpirun -n 2 ./train.py",
        "accelerate launch train.py", "python -m torch.distributed.run train.py",
        "timeout 5 ./train.py", "python -m train", "python -um train", "python -X dev -mtrain",
        "torchrun -m train"}) {
    EXPECT_EQ(InWords(line), "train.py") << line;
  }
  EXPECT_EQ(InWords("python -m pkg"), "pkg/__main__.py");
  EXPECT_EQ(InWords("python -m pkg.fit"), "pkg/fit.py");
  EXPECT_EQ(InWords("Rscript a.R"), "a.R");
  EXPECT_EQ(InWords("./tool"), "tool");
  Variable& path = *program_.add_env();
  path.set_name("PYTHONPATH");
  path.set_value("none:src");
  EXPECT_EQ(InWords("python -m lib.go"), "src/lib/go.py");
}

TEST_F(FindScriptsTest, FollowsShellScripts) {
  EXPECT_EQ(InText("source env.sh && python train.py 2>&1 | tee log"), "train.py");
  EXPECT_EQ(InText("cd sub && python train.py"), "sub/train.py");
  EXPECT_EQ(InWords("bash run.sh"), "run.sh train.py");
  EXPECT_EQ(InWords("sub/go"), "sub/go sub/train.py");
  EXPECT_EQ(InWords("sh pull.sh"), "pull.sh");
  EXPECT_EQ(InWords("sh self.sh"), "self.sh");
}

TEST_F(FindScriptsTest, LeavesOutWhatIsInDoubt) {
  for (const char* text :
       {"git pull; python train.py", "cd $WORK && python train.py", "python $X/train.py",
        "generate > train.py; python train.py", "[ -e x ] && cd sub; python train.py"}) {
    EXPECT_EQ(InText(text), "") << text;
  }
  for (const char* line :
       {"cat train.py", "python -c pass train.py", "python missing.py", "python -m json.tool",
        "env -C sub python train.py", "uv run --directory=sub python train.py", "./a.out", "tool",
        ".venv/bin/tool", "python {role}.py", "python -m", "python -X", "torchrun", "A=1",
        "docker run image python train.py", "python sub"}) {
    EXPECT_EQ(InWords(line), "") << line;
  }
}

TEST_F(FindScriptsTest, HeedsInitCommandsAndARolesHosts) {
  program_.add_init("source .venv/bin/activate");
  EXPECT_EQ(InWords("python train.py"), "train.py");
  for (const char* init : {"git pull", "cd sub", "./fetch train.py"}) {
    program_.set_init(0, init);
    EXPECT_EQ(Found(), "") << init;
  }
  program_.clear_init();
  program_.set_role("ps");
  v1::Role& role = *plan_.mutable_shape()->add_roles();
  role.set_name("ps");
  role.add_hosts("n1");
  plan_.set_host_name("n2");
  EXPECT_EQ(Found(), "");
  plan_.set_host_name("n1");
  EXPECT_EQ(Found(), "train.py");
}

}  // namespace
}  // namespace muster
