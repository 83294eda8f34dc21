#include "client/agent/core/agent_core.h"

#include <csignal>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// An agent with two slots, whose server grants a window of 30 s and asks for a heartbeat every 5 s.
class AgentCoreTest : public testing::Test {
 protected:
  AgentCoreTest() { plan_.add_programs()->add_argv("train"); }

  static absl::Time At(double seconds) { return absl::UnixEpoch() + absl::Seconds(1000 + seconds); }

  // Takes the effects at that time, and answers as a shell whose stream is never slow.
  AgentEffects Step(double seconds) {
    core_->SetTime(At(seconds));
    AgentEffects effects = core_->TakeEffects();
    core_->CheckInvariants();
    if (effects.report) core_->ReportWritten();
    return effects;
  }

  // Sends the first report at time 0, and has it accepted at time 1.
  void Register() {
    v1::RegisterRequest request;
    request.mutable_offer()->set_name("n1");
    request.mutable_offer()->add_slots();
    request.mutable_offer()->add_slots();
    core_.emplace(plan_, request, "server:1", At(0));
    core_->StreamOpened("10.0.0.1", "10.0.0.9");
    ASSERT_TRUE(Step(0).report->has_register_());
    v1::AgentOrder order;
    order.mutable_registered()->set_window_s(30);
    order.mutable_registered()->set_heartbeat_s(5);
    order.mutable_registered()->set_durable(true);
    core_->SetTime(At(1));
    core_->OrderReceived(order);
  }

  void Want(int attempt, int tasks) {
    v1::AgentOrder order;
    order.mutable_wanted()->set_attempt(attempt);
    order.mutable_wanted()->mutable_placement()->set_host("10.0.0.1");
    for (int i = 0; i < tasks; ++i) {
      v1::Assignment& assignment = *order.mutable_wanted()->mutable_placement()->add_assignments();
      assignment.set_slot(i);
      *assignment.mutable_task() = MakeTaskId("worker", i);
      assignment.set_want(v1::Assignment::RUN);
    }
    core_->OrderReceived(order);
  }

  void Report(int slot, v1::TaskState::Phase phase) {
    KeeperReport report;
    report.mutable_state()->set_phase(phase);
    core_->KeeperReported(slot, report);
  }

  // Returns the first order's lease.
  static absl::Time LeaseIn(const AgentEffects& effects) {
    return absl::FromUnixNanos(effects.orders.at(0).order.lease_until_ns());
  }

  AgentPlan plan_;
  std::optional<AgentCore> core_;
};

TEST_F(AgentCoreTest, TheLeaseRunsFromWhenTheAcknowledgedReportWasSent) {
  Register();
  Want(0, 1);
  EXPECT_EQ(LeaseIn(Step(1)), At(30));
  v1::AgentOrder order;
  order.set_acknowledged(Step(6).report->serial());
  core_->SetTime(At(9));
  core_->OrderReceived(order);
  EXPECT_EQ(LeaseIn(Step(9)), At(36));
}

TEST_F(AgentCoreTest, ASuspensionShortensTheLeaseAndAsksForARenewal) {
  Register();
  Want(0, 1);
  Step(1);
  core_->HostWasSuspended(absl::Seconds(20));
  const AgentEffects effects = Step(2);
  EXPECT_EQ(LeaseIn(effects), At(10));
  ASSERT_TRUE(effects.report.has_value());
  EXPECT_NE(effects.report->serial(), 0);
}

TEST_F(AgentCoreTest, WithoutAnAnswerItStopsItsTasksAndGivesUp) {
  Register();
  Want(0, 1);
  Step(1);
  core_->StreamEnded(absl::UnavailableError("no route"));
  EXPECT_TRUE(Step(29).reconnect);
  EXPECT_EQ(core_->NextDeadline(), At(30));
  EXPECT_EQ(Step(30).orders.at(0).order.want(), v1::Assignment::STOP);
  EXPECT_FALSE(core_->finished());
  Report(0, v1::TaskState::ENDED);
  EXPECT_THAT(Step(31).end_output, testing::ElementsAre(0));
  core_->OutputEnded(0, 1);
  Step(31);
  ASSERT_TRUE(core_->finished());
  EXPECT_EQ(core_->Result()->summary(),
            "n1 had no answer from the server for 30s, so it stopped its tasks: no route");
  EXPECT_THAT(core_->Result()->notes(), testing::ElementsAre(testing::HasSubstr("out of reach")));
}

TEST_F(AgentCoreTest, ANewAttemptStartsOnlyWhenTheOldOneIsGone) {
  Register();
  Want(0, 1);
  Step(1);
  Want(1, 2);
  const AgentEffects killing = Step(2);
  ASSERT_EQ(killing.orders.size(), 1);
  EXPECT_EQ(killing.orders[0].order.want(), v1::Assignment::KILL);
  Report(0, v1::TaskState::ENDED);
  EXPECT_TRUE(Step(3).orders.empty());
  core_->OutputEnded(0, 0);
  const AgentEffects starting = Step(3);
  ASSERT_EQ(starting.orders.size(), 2);
  EXPECT_TRUE(starting.orders[0].start && starting.orders[1].start);
}

TEST_F(AgentCoreTest, EachFurtherCtrlCEscalatesAndASilentKeeperIsGivenUp) {
  Register();
  Want(0, 1);
  Step(1);
  double time = 1;
  for (const auto want : {v1::Assignment::STOP, v1::Assignment::KILL, v1::Assignment::ABANDON}) {
    core_->SetTime(At(++time));
    core_->SignalReceived(SIGINT);
    EXPECT_EQ(Step(time).orders.at(0).order.want(), want);
  }
  EXPECT_TRUE(Step(time + 29).overdue_keepers.empty());
  EXPECT_THAT(Step(time + 30).overdue_keepers, testing::ElementsAre(0));
}

TEST_F(AgentCoreTest, ChangesMergeWhileAReportIsBeingWritten) {
  Register();
  Want(0, 2);
  Step(1);
  core_->SetTime(At(6));
  ASSERT_TRUE(core_->TakeEffects().report.has_value());
  Report(0, v1::TaskState::READY);
  Report(0, v1::TaskState::RUNNING);
  Report(1, v1::TaskState::RUNNING);
  EXPECT_FALSE(Step(6).report.has_value());
  EXPECT_FALSE(Step(7).report.has_value());
  core_->ReportWritten();
  const v1::AgentReport report = Step(7).report.value();
  ASSERT_EQ(report.slots_size(), 2);
  EXPECT_EQ(report.slots(0).state().phase(), v1::TaskState::RUNNING);
}

TEST_F(AgentCoreTest, TasksThatTakeAllGpusWaitForTheirCheck) {
  plan_.set_slot_per_gpu(true);
  Register();
  Want(/*attempt=*/0, /*tasks=*/2);
  const AgentEffects waiting = Step(1);
  EXPECT_TRUE(waiting.check_gpus);
  EXPECT_TRUE(waiting.orders.empty());
  core_->GpusChecked();
  EXPECT_EQ(Step(2).orders.size(), 2);
}

TEST_F(AgentCoreTest, ANewInventoryIsNoRefusalAndOutlivesTheStream) {
  Register();
  v1::AgentOrder order;
  order.mutable_wanted()->set_proposal(7);
  core_->OrderReceived(order);
  ASSERT_TRUE(Step(1).lock_devices);
  core_->InventoryChanged(v1::Inventory());
  core_->DevicesLocked(nullptr);
  const v1::AgentReport answer = Step(1).report.value();
  EXPECT_EQ(answer.proposal(), 7);
  EXPECT_FALSE(answer.has_inventory());
  EXPECT_TRUE(Step(1).report.value().has_inventory());
  core_->StreamEnded(absl::UnavailableError("reset"));
  core_->StreamOpened("10.0.0.1", "10.0.0.9");
  EXPECT_TRUE(Step(2).report.value().has_inventory());
}

}  // namespace
}  // namespace muster
