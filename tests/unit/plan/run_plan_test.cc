#include "deploy/plan/run_plan.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_split.h"
#include "proto/shape.h"
#include "tests/unit/plan/call.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Running = Call;

TEST_F(Running, WithoutHostsItIsThisOne) {
  EXPECT_EQ(Layout(""), "worker=1: head=1");
  EXPECT_EQ(Layout("-n 8"), "worker=8: head=8");
  EXPECT_EQ(Layout("--role ps=1 --role worker=2"), "ps=1:service worker=2: head=3");
  EXPECT_EQ(Layout("--role ps --role worker"), "ps=1:service worker=1: head=2");
}

TEST_F(Running, WithoutACountEverySlotIsFilled) {
  EXPECT_EQ(Layout("-H a:4,b"), "worker=5: a=4 b=1");
  EXPECT_EQ(Layout("-H a:4,b --per-host 2"), "worker=6: a=4 b=2");
  EXPECT_EQ(Layout("-H a:4,b:4 --per-host 2"), "worker=4: a=2 b=2");
  EXPECT_EQ(Layout("-H a:2,b:2 --role ps=1 --role worker=1+"), "ps=1:service worker=3: a=2 b=2");
}

TEST_F(Running, ACountOf0LeavesTheRoleOut) {
  EXPECT_EQ(Layout("-H a:4 --role ps=0 -n 2"), "worker=2: a=2");
  EXPECT_EQ(Layout("-H a:4 --role ps=0 --role tensorboard=0 --role worker"), "worker=4: a=4");
  const std::string file = Write("job.yaml", "roles: {ps: {count: 0}, worker: {count: 2}}");
  EXPECT_EQ(Layout("-f " + file), "worker=2: head=2");
  EXPECT_EQ(Layout("-f " + file + " --role ps=1"), "ps=1:service worker=2: head=3");
  EXPECT_EQ(DescribeShape(JoinPlan("--job j --role ps=0 -n 2 -- true")->shape()), "worker=2");
}

TEST_F(Running, ADryRunFindsARoleWhoseCommandWasForgotten) {
  const std::string file = Write("job.yaml", "roles: {ps: {command: x}, worker: {count: 2}}");
  EXPECT_THAT(RunPlan("--dry-run -f " + file).status().message(),
              HasSubstr("worker has no command"));
  EXPECT_TRUE(RunPlan("--dry-run --role ps=1 -n 2").ok());
}

TEST_F(Running, ARemoteShellFromAYamlBlockIsOneLine) {
  const std::string file = Write("job.yaml", "ssh-command: >\n  ssh\n  -F conf\n");
  EXPECT_EQ(RunPlan("-f " + file + " -- true")->launch.ssh_command, "ssh -F conf");
}

TEST_F(Running, ACountIsSpreadOverHostsThatHaveNone) {
  EXPECT_EQ(Layout("-H a,b,c -n 8"), "worker=8: a=3 b=3 c=2");
  EXPECT_EQ(Layout("-H a,b,c -n 2"), "worker=2: a=1 b=1");
  EXPECT_EQ(Layout("-H a:4,b,c -n 6"), "worker=6: a=4 b=1 c=1");
  EXPECT_EQ(Layout("-H a,b --role ps=1 -n 3"), "ps=1:service (spread) worker=3 (spread): a=2 b=2");
}

TEST_F(Running, HostsThatWouldIdleAreLeftOut) {
  EXPECT_EQ(Layout("-H n[1-64]:8 -n 10"), "worker=10: n1=8 n2=2");
  EXPECT_EQ(Layout("-H a:8,b:8 -n 2 --placement spread"), "worker=2 (spread): a=8 b=8");
  EXPECT_EQ(Layout("-H n[1-64]:8 --nodes 2"), "worker=16 (spread) on 2 nodes: n1=8 n2=8");
}

TEST_F(Running, TooFewSlotsIsAnErrorWithTheNumbers) {
  EXPECT_THAT(Layout("-H a:2,b:2 -n 5"), HasSubstr("5 tasks, but only 4 slots on 2 hosts"));
  EXPECT_THAT(Layout("-H a,b --nodes 3"), HasSubstr("needs 3 hosts, but has 2 hosts"));
  EXPECT_THAT(Layout("-H a,b --spares 2"), HasSubstr("needs 1 host and 2 spares"));
  EXPECT_THAT(Layout("-n 5000"), HasSubstr("the limit for one host is 4096"));
}

TEST_F(Running, ASidecarTakesNoneOfTheSlots) {
  EXPECT_EQ(Layout("-H a:2,b:2 -n 4 --role tensorboard"),
            "worker=4 tensorboard=1:sidecar: a=2+tensorboard b=2");
}

TEST_F(Running, WithResourcesAHostWithoutACountOffersAnUpperBound) {
  EXPECT_EQ(Layout("-H a,b:2 -n 8 --gpus 1"), "worker=8 (1 device): a<8 b=2");
  EXPECT_EQ(Layout("-H a,b -n 2+ --gpus 1"), "worker=2+ (1 device): a<4096 b<4096");
  EXPECT_EQ(Layout("-H a,b --role ps=1 -n 4 --gpus 1"),
            "ps=1:service worker=4 (1 device): a<4+ps b<4");
  EXPECT_EQ(RunPlan("-n 8 --gpus 1 -- true")->MakeCreateJobRequest().hosts(0).slots(), 0);
}

TEST_F(Running, GpuSlotsAreForRanks) {
  EXPECT_EQ(Layout("-H a,b --per-host gpu --role ps=1 --role worker"),
            "ps=1:service worker=1+ on 2 nodes: a=gpu+ps b=gpu");
}

TEST_F(Running, SparesAreTheLastHostsAndBringTheirRestarts) {
  EXPECT_EQ(Layout("-H a,b,c -n 3 --spares 1"), "worker=3 (spread) on 2 nodes: a=2 b=1 (c=2)");
  EXPECT_EQ(Layout("-H a:2,b:2,c:4 --spares 1"), "worker=4 on 2 nodes: a=2 b=2 (c=4)");
  EXPECT_EQ(RunPlan("-H a,b,c --spares 2 -- true")->policy().max_restarts(), 2);
  EXPECT_EQ(RunPlan("-H a,b --spares 1 --max-restarts 0 -- true")->policy().max_restarts(), 0);
}

TEST_F(Running, ARangeOfNodesLeavesRoomToShrink) {
  EXPECT_EQ(Layout("-H a,b,c --nodes 2:3"), "worker=1+ (spread) on 2-3 nodes: a=1 b=1 c=1");
  EXPECT_EQ(Layout("-H a,b,c --nodes 2:3 -n 6"), "worker=6 (spread) on 2-3 nodes: a=3 b=3 c=3");
  EXPECT_EQ(RunPlan("-H a,b,c --nodes 1:3 -- true")->policy().max_restarts(), 2);
}

TEST_F(Running, OnlyThisHostUnderItsOwnLoginIsLocal) {
  std::vector<bool> local;
  const auto plan = RunPlan("-H localhost,head,::1,LocalHost,HEAD,ann@head,a -- true");
  for (const PlannedHost& host : plan->hosts) local.push_back(host.local);
  EXPECT_THAT(local, ElementsAre(true, true, true, true, true, false, false));
}

TEST_F(Running, RemoteAgentsGetTheEnvironmentLessWhatBelongsHere) {
  environment.variables = {"HOME=/h",   "PATH=/venv/bin",         "SSH_AUTH_SOCK=/s", "A=x=\n'",
                           "TMPDIR=/t", "CUDA_VISIBLE_DEVICES=1", "MUSTER_JOB=j",     "HOMER=1"};
  const auto plan = RunPlan("-H head,a:2 --cwd sub -- true");
  const AgentPlan agent = plan->MakeAgentPlan(1);
  std::vector<std::string> seen;
  for (const Variable& v : agent.inherited_env()) seen.push_back(v.name() + "=" + v.value());
  EXPECT_THAT(seen, ElementsAre("PATH=/venv/bin", "A=x=\n'", "HOMER=1"));
  EXPECT_EQ(agent.programs(0).cwd(), "/work/sub");
  EXPECT_EQ(agent.slots_size(), 2);
  EXPECT_EQ(plan->MakeAgentPlan(0).inherited_env_size(), 0);
}

TEST_F(Running, ASlurmAllocationGivesTheHosts) {
  environment.variables = {"SLURM_JOB_NODELIST=head,n[1-2]", "SLURM_TASKS_PER_NODE=2(x2),1"};
  EXPECT_EQ(Layout(""), "worker=3: head=1 n1=1 n2=1");
  EXPECT_TRUE(RunPlan("-- true")->launch.use_srun);
  EXPECT_FALSE(RunPlan("-- true")->hosts[0].local);
  EXPECT_FALSE(RunPlan("-H n1 -- true")->launch.use_srun);
  environment.variables.emplace_back("SLURM_NTASKS=5");
  EXPECT_EQ(Layout(""), "worker=5: head=2 n1=2 n2=1");
  EXPECT_EQ(Layout("-n 9"), "worker=9: head=3 n1=3 n2=3");
  environment.variables.emplace_back("SLURM_STEP_ID=0");
  EXPECT_EQ(Layout(""), "worker=1: head=1");
}

TEST_F(Running, AWrongValueIsNamed) {
  for (const auto& [options, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"-n four", "'four' is not a whole number"},
           {"-n -1", "'-1' is not a whole number"},
           {"-n 0", "the job has no task"},
           {"-H ann@a --ssh-command x{host}", "no {user}, which the entry for a gives"},
           {"-n 8-2", "in the range '8-2'"},
           {"-n 2 --role worker=2", "declared twice"},
           {"--role worker:4", "write it like worker=4"},
           {"--role worker=4:daemon", "not one of worker, service, sidecar"},
           {"--role a --role b", "only one role may go without a count"},
           {"-n 2+ --devices gpu,cpu", "nothing limits its number of tasks"},
           {"--memory 512", "give a unit"},
           {"--devices 0,1", "set CUDA_VISIBLE_DEVICES"},
           {"--framework pytorch", "not one of torch"},
           {"--env A", "NAME=VALUE"},
           {"--iface 10.0.0.1", "a network like"},
           {"--map-signal KILL=TERM", "SIGKILL cannot be mapped"},
           {"--heartbeat-timeout 0", "cannot be 0"},
           {"-n 2 --stdin worker:2", "no task worker:2"},
           {"-H a --exclude a", "every host is excluded"},
           {"-H a --hostfile b", "give one of them"},
           {"--hostfile /no/such/file", "No such file"}}) {
    EXPECT_THAT(Layout(options), HasSubstr(complaint)) << options;
  }
}

TEST(DefaultName, IsTheWordThatSaysMost) {
  EXPECT_EQ(DefaultJobName("", {"/venv/bin/python3", "-u", "src/train.py", "x.py"}), "train");
  EXPECT_EQ(DefaultJobName("", {"python", "-m", "pkg.main"}), "pkg.main");
  EXPECT_EQ(DefaultJobName("", {"sh", "-ec", "TOKEN=1 ./a.sh"}), "sh");
  EXPECT_EQ(DefaultJobName("", {"./my job.sh"}), "my-job");
  EXPECT_EQ(DefaultJobName("", {"\xff"}), "job");
  for (const char* command :
       {"uv run train.py", "uv run --with rich python -u train.py", "uv run --frozen train data",
        "uv run -m train", "env -u X TOKEN=1 nice -n 5 ./train", "timeout 1h python train.py",
        "conda run -n base torchrun --nnodes 2 train.py", "accelerate launch --cpu train.py",
        "python -m torch.distributed.run -m train", "apptainer exec --nv a.sif python train.py"}) {
    EXPECT_EQ(DefaultJobName("", absl::StrSplit(command, ' ')), "train") << command;
  }
  EXPECT_EQ(DefaultJobName("", {"env", "TOKEN=1"}), "env");
  EXPECT_EQ(DefaultJobName("", {"TOKEN=1"}), "TOKEN");
  EXPECT_EQ(DefaultJobName("lr=1e-3.yaml", {}), "lr=1e-3");
  EXPECT_EQ(DefaultJobName("jobs/resnet.yaml", {"python"}), "resnet");
}

TEST(DefaultName, IsValidAndHoldsNoVariableWhateverTheCommand) {
  const std::vector<std::string> words = {
      "uv",     "run",  "env", "python", "torchrun", "accelerate",   "launch",
      "mpirun", "nsys", "sh",  "-m",     "-c",       "-n",           "--",
      "4",      "",     "/",   "..",     "a.py",     "TOKEN=hidden", "\xff"};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::string> command(1 + random() % 6);
    for (std::string& word : command) word = words[random() % words.size()];
    const std::string name = DefaultJobName("", command);
    ASSERT_TRUE(CheckJobName(name).ok()) << testing::PrintToString(command);
    if (std::ranges::count(command, "-m") > 0) continue;  // Any word may name a module.
    ASSERT_EQ(name.find("hidden"), std::string::npos) << testing::PrintToString(command);
  }
}

}  // namespace
}  // namespace muster
