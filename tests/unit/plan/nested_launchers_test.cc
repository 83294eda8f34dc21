#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "deploy/plan/command_words.h"
#include "tests/unit/plan/call.h"

namespace muster {
namespace {

class NestedLaunchers : public Call {
 protected:
  // Returns what the refusal says to use, or an empty string if the job is accepted.
  std::string Advice(const std::string& words) {
    const std::string message(RunPlan(words).status().message());
    const size_t at = message.find("use: ");
    return at == std::string::npos ? message : message.substr(at + 5);
  }
};

TEST_F(NestedLaunchers, SeparateWorldsAreRefusedWithACommandThatIsAccepted) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"-- torchrun --standalone --nnodes=1 --nproc_per_node 8 t.py --nnodes 1",
       "--per-host 1 -- torchrun --nproc_per_node 8 t.py --nnodes 1"},
      {"-- env A=b numactl -N 0 python3 -u -m torch.distributed.run --nnodes 1 -m pkg.t",
       "--per-host 1 -- python3 -u -m torch.distributed.run -m pkg.t"},
      {"--per-host 2 -- torchrun --nnodes {num_nodes} t.py",
       "--per-host 1 -- torchrun --nnodes {num_nodes} t.py"},
      {"-- accelerate launch t.py", "--per-host gpu -- python t.py"},
      {"-- accelerate launch --multi_gpu --num_processes 2 t.py",
       "--per-host 1 -- accelerate launch --num_processes 4 --num_machines {num_nodes} "
       "--machine_rank {node_rank} --main_process_ip {master_addr} --main_process_port "
       "{master_port} --multi_gpu t.py"},
      {"-- uv run deepspeed --num_gpus 4 t.py -x", "--per-host 4 -- python t.py -x"},
      {"-- /usr/bin/mpirun.mpich -l -genv A b -n 4 ./a.out 1", "--per-host 4 -- ./a.out 1"},
      {"-- mpirun -H a:2,b:2 ./a.out", "-n 1 -- mpirun -H a:2,b:2 ./a.out"},
  };
  for (const auto& [words, advice] : cases) {
    EXPECT_EQ(Advice("-H a,b " + words), advice);
    EXPECT_EQ(Advice("-H a,b " + advice), "");
    EXPECT_EQ(Advice("-H a " + words), "");
    EXPECT_EQ(Advice("-H a,b --framework none " + words), "");
  }
}

TEST_F(NestedLaunchers, WhatIsSetUpRightlyOrIsNoLauncherIsAccepted) {
  const std::string config = Write("two.yaml", "num_machines: 2\nnum_processes: 16\n");
  for (const std::string& words : std::vector<std::string>{
           "--per-host 2 -- torchrun --nproc-per-node 2 t.py",
           "-- torchrun --nnodes 2 --node-rank {node_rank} t.py --standalone",
           "-- accelerate launch --num_processes 1 t.py",
           "-- accelerate launch --config_file " + config + " t.py", "-- accelerate env",
           "-- deepspeed --no_ssh --node_rank {node_rank} t.py", "-- mpirun --version",
           "-- pip install deepspeed", "-- conda run -n deepspeed python t.py",
           "-- python t.py --launcher deepspeed x", "-- timeout 600 pip install deepspeed peft",
           "-- uv run --group deepspeed python t.py",
           "-- uv run fabric run --strategy deepspeed t.py"}) {
    EXPECT_EQ(Advice("-H a,b " + words), "") << words;
  }
}

TEST_F(NestedLaunchers, ScriptsAreReadButTheirConditionsAreNotGuessed) {
  const auto advice = [&](const std::string& text) {
    return Advice("-H a,b -- bash -e " + Write("run.sh", text));
  };
  EXPECT_EQ(advice("if true; then\n x\nfi\nA=1 torchrun \\\n --standalone 't 1.py' # go\r\n"),
            "--per-host 1 -- torchrun 't 1.py'");
  EXPECT_EQ(advice("exec >log\n[ -d x ] || exit 1\ncd x || exit\n"
                   "timeout 1h nsys profile -t cuda mpirun -n 2 ./a.out 2 '>' <in 2>&1 >out"),
            "--per-host 2 -- ./a.out 2 '>'");
  for (const char* text :
       {"# torchrun --standalone t.py", "echo 'a; mpirun x'", "[ -e x ] && mpirun ./a.out",
        "if x; then\ntorchrun --standalone t.py\nfi", "f() {\nmpirun ./a.out\n}",
        "[ $RANK = 0 ] || exit\nmpirun ./a.out", "accelerate launch $OPTIONS t.py",
        "mpirun --version >/dev/null 2>&1 || exit 1", "mpiexec -V 2>&1 | head -1",
        "deepspeed --help >> log", "if x; then exec torchrun t.py; fi\ntorchrun --standalone t.py",
        "[ $(hostname) = a ] || exit 0\nmpirun ./a.out"}) {
    EXPECT_EQ(advice(text), "") << text;
  }
}

TEST_F(NestedLaunchers, AJoinOfSeveralHostsIsCheckedToo) {
  EXPECT_FALSE(JoinPlan("--job j --nodes 2 -- torchrun --standalone t.py").ok());
  EXPECT_TRUE(JoinPlan("--job j --nodes 1 -- torchrun --standalone t.py").ok());
}

TEST(CommandWordsTest, TheScriptIsFoundBehindOptions) {
  const auto script = [](const char* line) {
    return ScriptOf(WithoutWrappers(absl::StrSplit(line, ' '))).value_or("");
  };
  for (const char* line :
       {"python3.12 -u -W ignore -Xdev t.py a.py", "bash -eo pipefail t.py", "env A=b python t.py",
        "torchrun --nnodes 2 --standalone t.py", "mpirun -n 2 python t.py"}) {
    EXPECT_EQ(script(line), "t.py") << line;
  }
  for (const char* line : {"python", "python -c x", "python -um pkg", "python - a", "sh -c x",
                           "cat t.py", "torchrun -m a.py"}) {
    EXPECT_EQ(script(line), "") << line;
  }
}

}  // namespace
}  // namespace muster
