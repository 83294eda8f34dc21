#include "absl/strings/str_replace.h"
#include "tests/unit/plan/call.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kResnet[] = R"(name: resnet
hosts: gpu[01-04]
env: {NCCL_DEBUG: WARN}
init: [source venv/bin/activate]
finalizer: ./upload.sh
roles:
  ps: {count: 1, command: python ps.py}
  worker: {count: 8, gpus: 1, command: [python, train.py]}
  tensorboard: {command: "tensorboard --logdir out --port {task_port}", linger: 30s}
)";

class JobFile : public Call {
 protected:
  Plan Read(const std::string& text, const std::string& flags = "") {
    return RunPlan("-f " + Write("job.yaml", text) + " " + flags).value();
  }
  std::string Error(const std::string& text) {
    return std::string(RunPlan("-f " + Write("job.yaml", text)).status().message());
  }
  static std::vector<std::string> EnvOf(const Program& program) {
    std::vector<std::string> env;
    for (const Variable& v : program.env()) env.push_back(v.name() + "=" + v.value());
    return env;
  }
};

TEST_F(JobFile, RolesGetTheirOwnCommandsAndTheJobsSettings) {
  const Plan plan = Read(kResnet);
  EXPECT_EQ(plan.name, "resnet");
  EXPECT_EQ(plan.hosts.size(), 4);
  EXPECT_EQ(DescribeShape(plan.shape()),
            "ps=1:service worker=8 (1 device) tensorboard=1:sidecar (linger 30s)");
  EXPECT_EQ(plan.common.programs(0).shell_command(), "python ps.py");
  EXPECT_THAT(plan.common.programs(1).argv(), ElementsAre("python", "train.py"));
  for (const Program& program : plan.common.programs()) {
    EXPECT_THAT(program.init(), ElementsAre("source venv/bin/activate"));
    EXPECT_THAT(EnvOf(program), ElementsAre("NCCL_DEBUG=WARN"));
    EXPECT_EQ(program.finalizer(), "./upload.sh");
  }
}

TEST_F(JobFile, KeysAndFlagsFillTheSamePlan) {
  const Plan file = Read(
      "{name: j, n: 2-4, hosts: [a, b, c], exclude: c, spares: 1, command: [x], grace: 0, "
      "framework: [jax, torch], release-port: yes, map-signal: {USR1: TERM}, port-range: 5-9, "
      "env: [A=1], memory: 2G, devices: 'gpu,cpu', stdin: none, detach: false, cwd: ~/x}");
  const auto flags = RunPlan(
      "--name j -n 2-4 -H a,b,c --exclude c --spares 1 --grace 0 --framework jax,torch "
      "--release-port --map-signal USR1=TERM --port-range 5-9 --env A=1 --memory 2G "
      "--devices gpu,cpu --stdin none --cwd /home/ann/x -- x");
  EXPECT_EQ(file.MakeAgentPlan(1).DebugString(), flags->MakeAgentPlan(1).DebugString());
  EXPECT_EQ(file.MakeCreateJobRequest().DebugString(), flags->MakeCreateJobRequest().DebugString());
}

TEST_F(JobFile, AFlagOverridesTheFile) {
  const Plan plan = Read(kResnet, "-H a -n 2 --gpus 2 --init other --env A=1 --name x -- ./eval");
  EXPECT_EQ(plan.name, "x");
  EXPECT_EQ(plan.hosts.size(), 1);
  EXPECT_EQ(DescribeShape(plan.shape()),
            "ps=1:service worker=2 (2 devices) tensorboard=1:sidecar (linger 30s)");
  EXPECT_EQ(plan.common.programs(0).shell_command(), "python ps.py");
  EXPECT_THAT(plan.common.programs(1).argv(), ElementsAre("./eval"));
  EXPECT_THAT(plan.common.programs(1).init(), ElementsAre("other"));
  EXPECT_THAT(EnvOf(plan.common.programs(1)), ElementsAre("NCCL_DEBUG=WARN", "A=1"));
}

TEST_F(JobFile, ARoleAddsToTheJobsInitAndEnvAndReplacesTheRest) {
  const Plan plan = Read(R"(
roles:
  worker: {init: two, env: {A: role, B: role}, finalizer: "", cwd: sub}
command: x
init: one
env: {A: job, B: job, C: job}
finalizer: bye
)",
                         "--env B=flag");
  const Program& program = plan.common.programs(0);
  EXPECT_THAT(program.init(), ElementsAre("one", "two"));
  EXPECT_THAT(EnvOf(program), ElementsAre("A=role", "B=flag", "C=job"));
  EXPECT_EQ(program.finalizer(), "");
  EXPECT_EQ(program.cwd(), "/work/sub");
}

TEST_F(JobFile, ValuesStayAsTyped) {
  const Plan plan = Read(R"(
command: [x, 010, no, 1e3, 1.10, null, ~, NULL, "", {task_port}, 0x1F, 12:30]
env:
  A: Null
  B: 2024-01-02
  C: &c ~
  D: *c
)");
  EXPECT_THAT(plan.common.programs(0).argv(),
              ElementsAre("x", "010", "no", "1e3", "1.10", "null", "~", "NULL", "", "{task_port}",
                          "0x1F", "12:30"));
  EXPECT_THAT(EnvOf(plan.common.programs(0)), ElementsAre("A=Null", "B=2024-01-02", "C=~", "D=~"));
}

TEST_F(JobFile, AnchorsAndMergesShareSettings) {
  const Plan plan = Read(
      "roles:\n  chief: &base {count: 1, cpus: 2, command: x}\n  worker: {count: 3, <<: *base}");
  EXPECT_EQ(DescribeShape(plan.shape()), "chief=1 (2 CPUs) worker=3 (2 CPUs)");
}

TEST_F(JobFile, WindowsFilesReadTheSame) {
  const std::string clean = absl::StrCat(kResnet, "command: |\n  one\n  two\nrpc-layer: null\n");
  const std::string crlf = absl::StrReplaceAll(clean + "cwd: ~\n", {{"\n", "\r\n"}});
  std::string utf16 = "\xff\xfe";
  for (const char c : crlf) utf16 += {c, '\0'};
  const auto show = [&](const std::string& text) {
    return Read(text, "--role more=1").MakeAgentPlan(0).DebugString();
  };
  for (const std::string& text :
       {crlf, "\xEF\xBB\xBF" + crlf, utf16, absl::StrReplaceAll(crlf, {{"\n", ""}})}) {
    EXPECT_EQ(show(text), show(clean + "cwd: ~\n"));
  }
}

TEST_F(JobFile, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"n: 1\nfinaliser: x", ":2: unknown key 'finaliser'; did you mean 'finalizer'?"},
           {"max_restarts: 1", ":1: unknown key 'max_restarts'; did you mean 'max-restarts'?"},
           {"environment: {}", "did you mean 'env'?"},
           {"roles:\n  worker:\n    gpu: 1", ":3: unknown key 'gpu'; did you mean 'gpus'?"},
           {"roles:\n  worker:\n    grace: 1", ":3: 'grace' is a key of the job"},
           {"linger: 1", ":1: 'linger' is a key of a role"},
           {"n: 1\nname: a\nn: 2", ":3: 'n' is repeated; it is first on line 1"},
           {"env:\n  A: 1\n  A: 2", ":3: 'A' is repeated"},
           {"env:\n  A:\n  B: 2", ":2: env: A: the value is missing"},
           {"n: 1\ngrace: soon", ":2: grace: 'soon' is not a duration"},
           {"detach: maybe", ":1: detach: 'maybe' is not one of true, false"},
           {"n: 1\nhosts:\ncommand: x", ":2: hosts: the list is empty"},
           {"n: 1\nhosts: [a, gpu[1-2]]", "quote a value that has brackets"},
           {"roles:\n\tworker: {}", ":2: "},
           {"roles:\n\tworker: {}", "indent with spaces"},
           {"command: \"x\nn: 4\n", "a quote is never closed"},
           {"init:\n  - echo a: b", ":2: init: expected text"},
           {"command: !important x", ":1: YAML reads '!important' as a tag"},
           {"init: ! grep -q x y", ":1: YAML reads '!' as a tag"},
           {"command: []", ":1: command: the value is empty"},
           {"n: 1\n---\nn: 2", ":3: a second document"},
           {"  n: 1\nname: x", ":2: a second document"},
           {"env: &a {<<: *a}", ":1: this alias is part of its own value"},
           {"# nothing\n", "is empty"},
           {"```yaml\nn: 1\n```\n", "remove the lines with ```"},
           {"name:\xC2\xA0x\nn: 1", "no-break spaces"},
           {",", "not YAML"},
           {"hosts: a\nroles: {worker: {hosts: b, command: x}}", "b is not among the job's hosts"},
           {"roles: {ps: {command: x}, worker: {}}", "role worker has no command"},
           {absl::StrCat("n: ", std::string(5000, '[')), ":1: "}}) {
    EXPECT_THAT(Error(text), HasSubstr(complaint)) << text.substr(0, 100);
  }
}

TEST_F(JobFile, AliasesCannotBlowAFileUp) {
  std::string text = absl::StrCat("a0: &a0 ", std::string(100000, 'x'), "\n");
  for (int i = 1; i < 60; ++i) {
    absl::StrAppend(&text, "a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  }
  EXPECT_THAT(Error(text), HasSubstr("aliases make this file too large"));
}

}  // namespace
}  // namespace muster
