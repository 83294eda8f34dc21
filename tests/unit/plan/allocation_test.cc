#include "deploy/plan/allocation.h"

#include <random>

#include "absl/strings/str_format.h"
#include "proto/node_list.h"
#include "tests/unit/plan/call.h"

namespace muster {
namespace {

class Allocations : public Call {
 protected:
  // Puts the launcher in job 7, for which scontrol prints `text`.
  void InSlurmJob(const std::string& text, const std::vector<std::string>& variables = {}) {
    environment.variables = variables;
    environment.variables.emplace_back("SLURM_JOB_ID=7");
    environment.variables.emplace_back("SLURM_JOB_NODELIST=stale");
    environment.show_slurm_job = [text](const std::string&) { return text; };
  }

  // Such as "n1=gpu:4 n2=gpu:2".
  std::string Gres() {
    const Allocation allocation = FindAllocation(environment).value();
    return absl::StrJoin(allocation.slurm_nodes, " ", [](std::string* out, const auto& node) {
      absl::StrAppend(out, node.first, "=", node.second.gres);
    });
  }

  int GpusPerTask(const std::string& options) {
    return RunPlan(options + " -- true")->shape().roles(0).resources().devices();
  }
};

constexpr char kUnevenJob[] = R"(JobId=7 JobName=a NumTasks=99
   JobState=RUNNING Reason=None
   NumNodes=2 NumCPUs=16 NumTasks=6 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
     Nodes=n1 CPU_IDs=0-7 Mem=0 GRES=gpu:h100:4(IDX:0-3)
     Nodes=n2 CPU_IDs=0-3,8-11 Mem=0 GRES=gpu:h100:2(IDX:0,3)
)";

TEST_F(Allocations, EachFormOfAGenericResourceIsCounted) {
  InSlurmJob(R"(JobId=7 JobName=a
   JobState=RUNNING
   NumNodes=4 NumTasks=N/A CPUs/Task=N/A
     Nodes=a[1,3] CPU_IDs=0 Mem=0 GRES=gpu:a100:1(IDX:0),gpu:1g.5gb:2(IDX:1,2),nic(CNT:2)
     Nodes=b CPU_IDs=0 Mem=0 GRES=gpu(IDX:0-1,4),shard:6(4/4,2/4)
     Nodes=c CPU_IDs=0 Mem=0 GRES=
)");
  EXPECT_EQ(Gres(), "a1=gpu:3,nic:2 a3=gpu:3,nic:2 b=gpu:3,shard:6 c=");
  EXPECT_EQ(Layout(""), "worker=4: a1=1 a3=1 b=1 c=1");
}

TEST_F(Allocations, TasksFollowTheGpusInEachReleasesSpelling) {
  for (const char* request : {"gpu:1", "gres:gpu:h100:1", "gres/gpu:1", "cpu=1,gres/gpu=1"}) {
    InSlurmJob(absl::StrCat(kUnevenJob, "   TresPerTask=", request),
               {"SLURM_TASKS_PER_NODE=3(x2)"});
    EXPECT_EQ(Layout(""), "worker=6 (1 device): n1=4 n2=2") << request;
  }
}

TEST_F(Allocations, SlurmsOwnDivisionCountsOnlyIfItIsTheJobs) {
  InSlurmJob(kUnevenJob, {"SLURM_TASKS_PER_NODE=5,1"});
  EXPECT_EQ(Layout(""), "worker=6: n1=5 n2=1");
  for (const char* of_a_step : {"SLURM_TASKS_PER_NODE=1", "SLURM_TASKS_PER_NODE=1(x2)"}) {
    InSlurmJob(kUnevenJob, {of_a_step});
    EXPECT_EQ(Layout(""), "worker=6: n1=3 n2=3");
  }
}

TEST_F(Allocations, TheJobsOwnChoiceBeatsSlurmsBinding) {
  InSlurmJob(absl::StrCat(kUnevenJob, "   TresPerTask=gres/gpu=1"));
  EXPECT_EQ(GpusPerTask(""), 1);
  EXPECT_EQ(GpusPerTask("--gpus 2"), 2);
  for (const char* options : {"--gpus 0", "--per-host gpu", "--per-host 1", "-n 2"}) {
    EXPECT_EQ(GpusPerTask(options), 0) << options;
  }
  environment.variables.emplace_back("ROCR_VISIBLE_DEVICES=0");
  EXPECT_EQ(GpusPerTask(""), 0);
  EXPECT_THAT(RunPlan("-- true")->warnings, testing::ElementsAre(testing::HasSubstr("NVIDIA")));
}

TEST_F(Allocations, AnAllocationThatCannotBeUsedWholeIsRefused) {
  const std::string node = "\n JobState=RUNNING\n Nodes=n1 CPU_IDs=0 GRES=\n";
  for (const auto& [text, reason] : std::vector<std::pair<std::string, std::string>>{
           {absl::StrCat("JobId=7 HetJobId=7", node, "JobId=8 HetJobId=7", node), "share n1"},
           {"JobId=7" + node + " NumNodes=2", "does not list all"},
           {"JobId=7" + node + " TresPerJob=gres/gpu:2", "does not list all"},
           {"JobId=7\n JobState=TIMEOUT", "is TIMEOUT"},
           {"JobId=8 ArrayJobId=7" + node, "cannot learn from scontrol"}}) {
    InSlurmJob(text);
    EXPECT_THAT(Layout(""), testing::HasSubstr(reason)) << text;
    EXPECT_EQ(Layout("-H localhost"), "worker=1: localhost=1");
  }
  environment = {.variables = {"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-2]"}};
  EXPECT_EQ(Layout(""), "worker=2: n1=1 n2=1");
  environment.variables.emplace_back("SLURM_HET_SIZE=2");
  EXPECT_THAT(Layout(""), testing::HasSubstr("there is no scontrol"));
}

TEST_F(Allocations, OtherSchedulersGiveHostsToAJobScriptAlone) {
  environment.variables = {"LSB_MCPU_HOSTS=head 2 n2 1"};
  EXPECT_EQ(Layout(""), "worker=3: head=2 n2=1");
  EXPECT_EQ(Layout("--per-host 4"), "worker=8: head=4 n2=4");
  EXPECT_EQ(Layout("-n 6"), "worker=6: head=3 n2=3");
  EXPECT_FALSE(RunPlan("-- true")->launch.use_srun);
  for (const char* in_task : {"MUSTER_ATTEMPT=0", "PMI_RANK=1", "OMPI_COMM_WORLD_RANK=0"}) {
    environment.variables = {"LSB_MCPU_HOSTS=head 2 n2 1", in_task};
    EXPECT_EQ(Layout(""), "worker=1: head=1");
  }
  environment.variables = {"PBS_NODEFILE=" + Write("nodes", "head.example\nhead.example\n")};
  EXPECT_EQ(Layout(""), "worker=1: head=1");
  environment.variables = {"PE_HOSTFILE=/nowhere"};
  EXPECT_THAT(Layout(""), testing::StartsWith("PE_HOSTFILE: "));
}

TEST(NodeList, HasSlurmsForm) {
  EXPECT_EQ(FormatNodeList({"gpu08", "gpu09", "gpu10", "gpu13", "login", "n2", "n1"}),
            "gpu[08-10,13],login,n[2,1]");
  EXPECT_EQ(FormatTasksPerNode({8, 8, 8, 4, 8}), "8(x3),4,8");
}

TEST(NodeListProperty, ReadsBackAsTheSameHostsInTheSameOrder) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> names;
    int number = static_cast<int>(random() % 120);
    for (size_t left = 1 + random() % 8; left > 0; --left) {
      number += random() % 4 == 0 ? 2 : 1;
      names.push_back(absl::StrFormat("%s%0*d%s", random() % 6 == 0 ? "r1n" : "n",
                                      random() % 5 == 0 ? 3 : 1, number,
                                      random() % 9 == 0 ? "-ib" : ""));
    }
    HostList list;
    ASSERT_EQ(list.Add(FormatNodeList(names)), absl::OkStatus());
    std::vector<std::string> read;
    for (const Host& host : list.Hosts()) read.push_back(host.name);
    ASSERT_EQ(read, names);
  }
}

}  // namespace
}  // namespace muster
