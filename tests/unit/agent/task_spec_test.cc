#include "client/agent/task/task_spec.h"

#include <random>

#include "absl/strings/str_split.h"
#include "base/file.h"
#include "client/agent/task/placeholders.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;

// worker:1 of a job with two workers on two hosts.
class TaskSpecTest : public testing::Test {
 protected:
  TaskSpecTest() {
    plan_.add_frameworks("torch");
    plan_.add_frameworks("tf");
    program_.add_argv("train");
    job_.set_job_id("abc123");
    AddRole("worker", {"10.0.0.1:7000", "10.0.0.2:7001"});
    placement_.set_host("10.0.0.2");
    placement_.set_master_host("10.0.0.1");
    placement_.set_master_port(6000);
    placement_.set_world_size(2);
    placement_.set_local_world_size(1);
    placement_.set_node_rank(1);
    placement_.set_num_nodes(2);
    *assignment_.mutable_task() = MakeTaskId("worker", 1);
    assignment_.set_address("10.0.0.2:7001");
    assignment_.set_rank(1);
    assignment_.set_role_size(2);
  }

  void AddRole(const std::string& name, const std::vector<std::string>& addresses) {
    job_.mutable_shape()->add_roles()->set_name(name);
    v1::ClusterSpec::Entry& entry = *wanted_.mutable_spec()->add_roles();
    entry.set_role(name);
    entry.mutable_addresses()->Assign(addresses.begin(), addresses.end());
  }
  void BecomeUnranked(const std::string& role) {
    *assignment_.mutable_task() = MakeTaskId(role, 0);
    assignment_.clear_rank();
  }
  void SetOwn(const std::string& name, const std::string& value) {
    Variable& variable = *program_.add_env();
    variable.set_name(name);
    variable.set_value(value);
  }

  TaskContext Context() const {
    TaskContext context = {plan_, host_, job_, wanted_, assignment_};
    context.pmi = pmi_;
    return context;
  }
  Variables Env() const {
    Variables variables;
    const PreparedTask task = PrepareTask(Context()).value();
    for (const absl::string_view entry : absl::StrSplit(task.spec.env(), '\0', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(entry, absl::MaxSplits('=', 1));
      EXPECT_TRUE(variables.insert(parts).second) << "twice: " << entry;
    }
    return variables;
  }
  std::string Fill(absl::string_view text, TextKind kind = TextKind::kArgument) const {
    return FillPlaceholders(text, kind, Context()).value();
  }

  AgentPlan plan_;
  Program& program_ = *plan_.add_programs();
  HostFacts host_{.name = "n2", .scratch_root = "/tmp/s", .cpu_count = 16, .interface = "eth0"};
  v1::RegisterResponse job_;
  v1::Wanted wanted_;
  v1::Placement& placement_ = *wanted_.mutable_placement();
  v1::Assignment& assignment_ = *placement_.add_assignments();
  std::optional<PmiContact> pmi_;
};

TEST_F(TaskSpecTest, TorchGetsWhatTorchrunGives) {
  wanted_.set_attempt(3);
  wanted_.set_restarts(2);
  EXPECT_THAT(Env(), IsSupersetOf(Variables{{"MASTER_ADDR", "10.0.0.1"},
                                            {"MASTER_PORT", "6000"},
                                            {"RANK", "1"},
                                            {"WORLD_SIZE", "2"},
                                            {"LOCAL_RANK", "0"},
                                            {"GROUP_RANK", "1"},
                                            {"TORCHELASTIC_RESTART_COUNT", "2"},
                                            {"MUSTER_ATTEMPT", "3"},
                                            {"MUSTER_JOB", "abc123"},
                                            {"MUSTER_TASK_PORT", "7001"},
                                            {"GLOO_SOCKET_IFNAME", "eth0"}}));
}

TEST_F(TaskSpecTest, NestedTorchrunsAreOneWorldUnlessTheyShareTheOnlyHost) {
  placement_.set_world_size(4);
  assignment_.set_rank(3);
  EXPECT_THAT(Env(), IsSupersetOf({Pair("PET_NNODES", "4"), Pair("PET_NODE_RANK", "3")}));
  placement_.set_num_nodes(1);
  EXPECT_THAT(Env(), Not(Contains(Key("PET_NNODES"))));
}

TEST_F(TaskSpecTest, OpenMpiIsRefusedWheneverTheAgentsPmixServerIsWithheld) {
  pmi_ = PmiContact{"127.0.0.1:1", 7};
  host_.inherited = {{"OMPI_COMM_WORLD_SIZE", "2"},
                     {"OMPI_COMM_WORLD_RANK", "1"},
                     {"PMIX_RANK", "1"},
                     {"PMIX_NAMESPACE", "outer"},
                     {"PMIX_INSTALL_PREFIX", "/opt/hpcx"}};
  EXPECT_THAT(Env(), IsSupersetOf({Pair("PMIX_RANK", "1"), Pair("PMIX_NAMESPACE", "outer")}));
  assignment_.set_rank(0);
  EXPECT_THAT(Env(), Not(Contains(Key("PMIX_RANK"))));
  EXPECT_THAT(Env(), IsSupersetOf({Pair("PMIX_NAMESPACE", "muster"),
                                   Pair("PMIX_INSTALL_PREFIX", "/opt/hpcx")}));
  pmi_.reset();
  EXPECT_THAT(Env(), Not(Contains(Key("PMIX_NAMESPACE"))));
}

TEST_F(TaskSpecTest, AnotherJobsVariablesNeverReachATask) {
  host_.inherited = {
      {"RANK", "99"}, {"TF_CONFIG", "{}"}, {"MUSTER_RESULT", "failed"}, {"KEPT", "1"}};
  EXPECT_THAT(Env(), Contains(Pair("RANK", "1")));
  AddRole("board", {"10.0.0.2:7002"});
  BecomeUnranked("board");
  for (int round = 0; round < 2; ++round, plan_.clear_frameworks()) {
    EXPECT_THAT(Env(), Not(Contains(Key(testing::AnyOf("RANK", "TF_CONFIG", "MUSTER_RESULT")))));
    EXPECT_THAT(Env(), Contains(Key("KEPT")));
  }
}

TEST_F(TaskSpecTest, DefaultsYieldToInheritedValuesAndAllToTheUsersOwn) {
  placement_.set_local_world_size(5);
  EXPECT_THAT(Env(), Contains(Pair("OMP_NUM_THREADS", "3")));
  host_.inherited = {{"OMP_NUM_THREADS", "7"}};
  SetOwn("RANK", "5");
  EXPECT_THAT(Env(), IsSupersetOf({Pair("OMP_NUM_THREADS", "7"), Pair("RANK", "5")}));
}

TEST_F(TaskSpecTest, AnEvaluatorIsOnlyInItsOwnTfConfig) {
  AddRole("evaluator", {"10.0.0.2:7002"});
  AddRole("tensorboard", {"10.0.0.2:7003"});
  EXPECT_EQ(Env()["TF_CONFIG"], R"({"cluster":{"worker":["10.0.0.1:7000","10.0.0.2:7001"]},)"
                                R"("task":{"type":"worker","index":1}})");
  BecomeUnranked("evaluator");
  plan_.set_rpc_layer("grpc");
  EXPECT_EQ(
      Env()["TF_CONFIG"],
      R"({"cluster":{"worker":["10.0.0.1:7000","10.0.0.2:7001"],"evaluator":["10.0.0.2:7002"]},)"
      R"("task":{"type":"evaluator","index":0},"rpc_layer":"grpc"})");
}

TEST_F(TaskSpecTest, TooLargeATfConfigIsLeftOutAndOnlyRankZeroSaysSo) {
  AddRole("ps", std::vector<std::string>(8500, "10.0.0.1:7000"));
  EXPECT_THAT(Env(), Not(Contains(Key("TF_CONFIG"))));
  EXPECT_EQ(PrepareTask(Context())->remark, "");
  assignment_.set_rank(0);
  EXPECT_THAT(PrepareTask(Context())->remark, HasSubstr("without TF_CONFIG"));
}

TEST_F(TaskSpecTest, JaxGetsEveryGpuOfAHostThatItHasToItself) {
  plan_.add_frameworks("jax");
  host_.gpu_count = 3;
  placement_.set_master_host("fd00::1");
  EXPECT_THAT(Env(), IsSupersetOf(Variables{{"JAX_COORDINATOR_ADDRESS", "[fd00::1]:6000"},
                                            {"OMPI_COMM_WORLD_RANK", "1"},
                                            {"JAX_LOCAL_DEVICE_IDS", "0,1,2"}}));
  placement_.set_local_world_size(3);
  EXPECT_THAT(Env(), Not(Contains(Key("JAX_LOCAL_DEVICE_IDS"))));
}

TEST_F(TaskSpecTest, GpusAreMaskedOnlyForATaskThatAsked) {
  host_.inherited = {{"CUDA_VISIBLE_DEVICES", "4,5"}};
  EXPECT_EQ(Env()["CUDA_VISIBLE_DEVICES"], "4,5");
  assignment_.set_device_type("cpu");
  EXPECT_THAT(Env(), Contains(Pair("CUDA_VISIBLE_DEVICES", "")));
  assignment_.set_device_type("gpu");
  assignment_.add_devices("5");
  EXPECT_EQ(Env()["CUDA_VISIBLE_DEVICES"], "5");
}

TEST_F(TaskSpecTest, PlaceholdersAreFilledAndOtherBracesStay) {
  EXPECT_EQ(Fill("{job_name}/{task_index}:{task_port} {master_addr}:{master_port} "
                 "{node_rank}/{num_nodes}"),
            "worker/1:7001 10.0.0.1:6000 1/2");
  EXPECT_EQ(Fill(R"({"w":"{worker_hosts}"})"), R"({"w":"10.0.0.1:7000,10.0.0.2:7001"})");
  for (const char* text :
       {"${task_index}", "{ps_hosts}", "{}", "{", "}{", "{a,b}", "{ task_index}"}) {
    EXPECT_EQ(Fill(text), text);
  }
}

TEST_F(TaskSpecTest, AJobTooLargeForItsHostListIsRefusedWithTheWayOut) {
  wanted_.clear_spec();
  program_.add_argv("{worker_hosts}");
  EXPECT_THAT(std::string(PrepareTask(Context()).status().message()), HasSubstr("muster spec"));
}

TEST_F(TaskSpecTest, AShortListOfHostsIsFilledInBesideARoleThatIsTooLarge) {
  AddRole("ps", {"10.0.0.3:7002"});
  wanted_.mutable_spec()->mutable_roles()->DeleteSubrange(0, 1);
  EXPECT_EQ(Fill("{ps_hosts}"), "10.0.0.3:7002");
  EXPECT_FALSE(FillPlaceholders("{worker_hosts}", TextKind::kArgument, Context()).ok());
  EXPECT_FALSE(Env().contains("TF_CONFIG"));
}

TEST_F(TaskSpecTest, AShellReadsAnyValueAsItIsInEveryKindOfQuotes) {
  constexpr absl::string_view kAwkward = "a1[]:*?$`'\"\\ ;(){}#!\n";
  std::mt19937 random(1);
  std::string script;
  std::string expected;
  for (int round = 0; round < 200; ++round) {
    std::string value;
    for (int i = 0; i < 6; ++i) value += kAwkward[random() % kAwkward.size()];
    placement_.set_master_host(value);
    script +=
        Fill(R"(printf '<%s>' {master_addr} '"{master_addr}' "'{master_addr}" \"{master_addr};)",
             TextKind::kShell);
    absl::StrAppend(&expected, "<", value, "><\"", value, "><'", value, "><\"", value, ">");
  }
  FILE* shell = popen(script.c_str(), "r");
  EXPECT_EQ(ReadAll(fileno(shell), 1 << 20).value(), expected);
  EXPECT_EQ(pclose(shell), 0);
}

}  // namespace
}  // namespace muster
