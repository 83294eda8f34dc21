#include "tests/unit/plan/call.h"

namespace muster {
namespace {

using ::testing::HasSubstr;

class Joining : public Call {
 protected:
  // Such as "worker=4 on 2 nodes, rank 1, run x: * * ps:0", where * is an open slot.
  std::string Offer(const std::string& options) {
    const absl::StatusOr<AgentPlan> plan = JoinPlan("--job j " + options + " -- true");
    if (!plan.ok()) return std::string(plan.status().message());
    std::string text = plan->has_shape() ? DescribeShape(plan->shape()) : "no shape";
    if (plan->has_node_rank()) absl::StrAppend(&text, ", rank ", plan->node_rank());
    absl::StrAppend(&text, plan->run_id().empty() ? "" : ", run ", plan->run_id(), ":");
    for (const v1::Slot& slot : plan->slots()) {
      absl::StrAppend(&text, " ", slot.role().empty() ? "*" : slot.role());
      if (slot.has_index()) absl::StrAppend(&text, ":", slot.index());
    }
    return text;
  }

  void InSlurmStep() {
    environment.variables = {"SLURM_JOB_ID=77", "SLURM_STEP_ID=3",        "SLURM_PROCID=1",
                             "SLURM_NTASKS=16", "SLURM_STEP_NUM_TASKS=2", "SLURMD_NODENAME=n2"};
  }
};

TEST_F(Joining, WithNoPlaceItTakesAnOpenSlot) {
  EXPECT_EQ(Offer("-n 4"), "worker=4: *");
  EXPECT_EQ(Offer("-n 4 --per-host 2"), "worker=4: * *");
  EXPECT_EQ(Offer(""), "no shape: *");
  EXPECT_EQ(JoinPlan("--job j -- true")->programs(0).role(), "");
}

TEST_F(Joining, EachNodeOffersItsShareOfTheTasks) {
  EXPECT_EQ(Offer("-n 5 --nodes 2 --node-rank 0"), "worker=5 (spread) on 2 nodes, rank 0: * * *");
  EXPECT_EQ(Offer("-n 5 --nodes 2 --node-rank 1"), "worker=5 (spread) on 2 nodes, rank 1: * *");
  EXPECT_EQ(Offer("-n 5 --nodes 2"), "worker=5 (spread) on 2 nodes: * * *");
  EXPECT_THAT(Offer("--nodes 2 --node-rank 2"), HasSubstr("ranks count from 0"));
}

TEST_F(Joining, TasksAreClaimedByIndexOrByRole) {
  EXPECT_EQ(Offer("--role ps=1 -n 4 --task ps --task worker:1-2"),
            "ps=1:service worker=4: ps worker:1 worker:2");
  EXPECT_THAT(Offer("-n 4 --task worker:4"), HasSubstr("no task worker:4; it has worker=4"));
  EXPECT_THAT(Offer("-n 4 --task worker:0-1,1"), HasSubstr("names worker:1 twice"));
  EXPECT_THAT(Offer("--task worker:0-999999"), HasSubstr("the limit is 4096"));
}

TEST_F(Joining, ASlurmStepGivesPlaceSizeAndARunThatARequeueRenews) {
  InSlurmStep();
  EXPECT_EQ(Offer(""), "worker=1+ on 2 nodes, rank 1, run slurm-77.3-0: *");
  EXPECT_EQ(JoinPlan("--job j -- true")->node_group(), "n2");
  environment.variables.emplace_back("SLURM_RESTART_COUNT=1");
  EXPECT_EQ(Offer("-n 4"), "worker=4 on 2 nodes, rank 1, run slurm-77.3-1: * *");
  EXPECT_EQ(Offer("--run-id mine"), "worker=1+ on 2 nodes, rank 1, run mine-restart1: *");
}

TEST_F(Joining, StepsThatAreToldTheirTasksMeetInOneRun) {
  InSlurmStep();
  EXPECT_EQ(Offer("--role ps=2 -n 4 --task ps"), "ps=2:service worker=4, run slurm-77-0: ps");
  EXPECT_EQ(Offer("-n 4 --node-rank 3"), "worker=4, rank 3, run slurm-77-0: *");
  EXPECT_EQ(Offer("--node-rank 1"), "worker=1+ on 2 nodes, rank 1, run slurm-77.3-0: *");
}

TEST_F(Joining, ABatchScriptIsNoStep) {
  environment.variables = {"SLURM_JOB_ID=77", "SLURM_PROCID=0", "SLURM_NTASKS=16"};
  EXPECT_EQ(Offer("-n 1"), "worker=1: *");
}

TEST_F(Joining, TheInnermostLauncherCounts) {
  InSlurmStep();
  environment.variables.insert(environment.variables.end(), {"PMI_RANK=5", "PMI_SIZE=6"});
  EXPECT_EQ(Offer(""), "worker=1+ on 6 nodes, rank 5: *");
  environment.variables.emplace_back("PMI_JOBID=77.3");
  EXPECT_EQ(Offer(""), "worker=1+ on 2 nodes, rank 1, run slurm-77.3-0: *");
  environment.variables.insert(
      environment.variables.end(),
      {"OMPI_COMM_WORLD_RANK=7", "OMPI_COMM_WORLD_SIZE=8", "PMIX_NAMESPACE=9"});
  EXPECT_EQ(Offer(""), "worker=1+ on 8 nodes, rank 7, run ompi-9: *");
}

TEST_F(Joining, AnIndexedJobGivesOnlyThePlace) {
  environment.variables = {"JOB_COMPLETION_INDEX=2"};
  EXPECT_EQ(Offer("--nodes 3 --per-host 2"), "worker=1+ on 3 nodes, rank 2: * *");
}

TEST_F(Joining, AJobFilesHostsAreIgnoredButItsRolesAreNot) {
  const std::string file = Write("job.yaml", R"(
hosts: head,n[1-9]
roles:
  ps: {count: 1, hosts: head}
  worker: {count: 4}
  tensorboard:
)");
  EXPECT_THAT(Offer("-f " + file + " --nodes 2 --node-rank 0"), HasSubstr(": ps tensorboard * *"));
  environment.hostname = "n1";
  EXPECT_THAT(Offer("-f " + file + " --nodes 2 --node-rank 1"), HasSubstr("rank 1: * *"));
}

}  // namespace
}  // namespace muster
