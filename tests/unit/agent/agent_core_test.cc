#include "client/agent/core/agent_core.h"

#include <csignal>

#include "client/agent/core/witness_wire.h"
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
    request.mutable_witness()->set_key("own key");
    core_.emplace(plan_, request, "server:1", At(0));
    core_->StreamOpened("10.0.0.1", "10.0.0.9");
    ASSERT_TRUE(Step(0).report->has_register_());
    v1::AgentOrder order;
    order.mutable_registered()->set_window_s(30);
    order.mutable_registered()->set_heartbeat_s(5);
    order.mutable_registered()->set_durable(true);
    order.mutable_registered()->mutable_policy()->set_heartbeat_timeout_s(10);
    core_->SetTime(At(1));
    core_->OrderReceived(order);
  }

  // Wakes the core at each of its deadlines up to that time. Returns the last effects.
  AgentEffects RunUntil(double seconds) {
    while (core_->NextDeadline() < At(seconds)) {
      Step(absl::ToDoubleSeconds(core_->NextDeadline() - At(0)) + 1e-6);
    }
    return Step(seconds);
  }

  void Want(int attempt, int tasks, const v1::Witnesses& witnesses = {}) {
    v1::AgentOrder order;
    *order.mutable_wanted()->mutable_witnesses() = witnesses;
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

  // Returns when the first order's lease ends, to the second.
  static absl::Time LeaseIn(const AgentEffects& effects) {
    const absl::Time until = absl::FromUnixNanos(effects.orders.at(0).order.lease_until_ns());
    return At(0) + absl::Ceil(until - At(0), absl::Seconds(1));
  }

  static v1::WitnessMessage Ping(int host, int attempt, int64_t serial) {
    v1::WitnessMessage ping;
    ping.set_host(host);
    ping.set_attempt(attempt);
    ping.set_serial(serial);
    return ping;
  }

  AgentEffects Receive(double seconds, const std::string& bytes) {
    core_->SetTime(At(seconds));
    core_->DatagramReceived({"10.0.0.2:9", bytes});
    return Step(seconds);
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
  EXPECT_TRUE(Step(2).reconnect);
  EXPECT_TRUE(RunUntil(30.99).orders.empty());
  EXPECT_EQ(Step(31).orders.at(0).order.want(), v1::Assignment::STOP);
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

TEST_F(AgentCoreTest, ItsOwnPauseDoesNotMakeItGiveUp) {
  Register();
  Want(0, 1);
  Step(1);
  const AgentEffects awake = Step(1000);
  for (const SlotOrder& order : awake.orders) EXPECT_LT(order.order.want(), v1::Assignment::STOP);
  v1::AgentOrder order;
  order.set_acknowledged(awake.report.value().serial());
  core_->OrderReceived(order);
  EXPECT_EQ(LeaseIn(Step(1000)), At(1030));
}

TEST_F(AgentCoreTest, AnAcknowledgementInALaterAttemptKillsAndDoesNotThaw) {
  Register();
  Want(0, 1);
  Step(1);
  v1::AgentOrder order;
  order.set_acknowledged(Step(40).report.value().serial());
  order.set_attempt(1);
  core_->OrderReceived(order);
  const AgentEffects effects = Step(40);
  ASSERT_EQ(effects.orders.size(), 1);
  EXPECT_EQ(effects.orders[0].order.want(), v1::Assignment::KILL);
  EXPECT_FALSE(effects.orders[0].order.has_lease_until_ns());
}

TEST_F(AgentCoreTest, OnlyAWitnesssAnswerToItsOwnRecentPingRenewsTheShortLease) {
  Register();
  v1::Witnesses witnesses;
  witnesses.set_host(4);
  witnesses.set_wants_promise(true);
  witnesses.add_witnesses()->set_key("their key");
  Want(0, 1, witnesses);
  const auto answer = [](const AgentEffects& effects) {
    v1::WitnessMessage message = *OpenWitnessMessage(effects.datagrams.at(0).bytes, "their key");
    message.set_answer(true);
    return message;
  };
  const std::string first = SealWitnessMessage(answer(Step(1)), "their key");
  const AgentEffects promising = Receive(1, first);
  EXPECT_EQ(LeaseIn(promising), At(10));
  EXPECT_THAT(promising.report.value().witnesses().promised(), testing::ElementsAre(0));

  const AgentEffects pinging = Step(9);
  v1::WitnessMessage for_another = answer(pinging);
  for_another.set_host(5);
  for (const std::string& useless :
       {first, pinging.datagrams.at(0).bytes, SealWitnessMessage(answer(pinging), "a wrong key"),
        SealWitnessMessage(for_another, "their key"), std::string()}) {
    EXPECT_TRUE(Receive(9, useless).orders.empty());
  }
  EXPECT_EQ(LeaseIn(Receive(9.1, SealWitnessMessage(answer(pinging), "their key"))), At(11));
}

TEST_F(AgentCoreTest, AWitnessAnswersEachPingOnceAndConfirmsADismissalWhenThatHasExpired) {
  Register();
  Want(1, 0);
  const auto answers = [this](double seconds, const v1::WitnessMessage& ping) {
    return !Receive(seconds, SealWitnessMessage(ping, "own key")).datagrams.empty();
  };
  EXPECT_TRUE(Receive(1, SealWitnessMessage(Ping(4, 1, 7), "a wrong key")).datagrams.empty());
  EXPECT_TRUE(answers(1, Ping(4, 1, 7)));
  EXPECT_FALSE(answers(1, Ping(4, 1, 7)));
  EXPECT_FALSE(answers(1, Ping(4, 0, 8)));

  v1::Witnesses dismissal;
  dismissal.add_dismiss(4);
  Want(1, 0, dismissal);
  EXPECT_FALSE(Step(3.9).report.has_value());
  EXPECT_THAT(Step(4).report.value().witnesses().dismissed(), testing::ElementsAre(4));
  // A server that has restarted may have forgotten it.
  Want(1, 0);
  EXPECT_FALSE(answers(4, Ping(4, 1, 9)));
  EXPECT_TRUE(answers(4, Ping(4, 2, 10)));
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
