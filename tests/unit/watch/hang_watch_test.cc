// The real core on a clock that the test controls, with two scripted agents that have a task each.
#include <array>
#include <cmath>
#include <functional>
#include <optional>

#include "client/report/status.h"
#include "gmock/gmock.h"
#include "tests/unit/core/test_server.h"
#include "tests/unit/watch/groups.h"

namespace muster {
namespace {

class HangWatchTest : public ::testing::Test {
 protected:
  void StartJob(double hang_timeout_s = 0) {
    for (int rank = 0; rank < 2; ++rank) {
      v1::AgentReport report;
      v1::RegisterRequest& request = *report.mutable_register_();
      request.set_job("j");
      request.set_agent_id(absl::StrCat("agent", rank));
      request.mutable_policy()->set_hang_timeout_s(hang_timeout_s);
      v1::Role& role = *request.mutable_shape()->add_roles();
      role.set_name("worker");
      role.set_count(2);
      request.mutable_offer()->set_name(absl::StrCat("n", rank));
      request.mutable_offer()->set_host("127.0.0.1");
      request.mutable_offer()->set_node_rank(rank);
      request.mutable_offer()->add_slots()->set_port(1000 + rank);
      streams_[rank] = server_.NewCall();
      server_.core().Handle({.id = streams_[rank]}, report);
    }
    Pass(1);
  }

  // worker:0 stands still on `line` for that long, and worker:1 waits for it.
  void Pause(int seconds, int line) {
    paused_at_ = server_.now();
    line_ = line;
    Pass(seconds);
    paused_at_.reset();
    Pass(5);
  }

  void Pass(int seconds) {
    for (int tick = 0; tick < 4 * seconds; ++tick) {
      server_.SetTime(server_.now() + absl::Milliseconds(250));
      for (int rank = 0; rank < 2; ++rank) Report(rank, {});
      Settle();
    }
  }

  v1::JobStatus Status() { return server_.core().Status("job00001", /*brief=*/false).value(); }

  std::vector<std::string> Notices() {
    const v1::JobStatus status = Status();
    std::vector<std::string> texts;
    for (const v1::Notice& notice : status.notices())
      texts.push_back(notice.text().substr(0, notice.text().find(':')));
    return texts;
  }

  double StillSeconds() const {
    return paused_at_ ? absl::ToDoubleSeconds(server_.now() - *paused_at_) : 0;
  }

  void Report(int rank, v1::AgentReport report) {
    if (streams_[rank] == 0) return;
    v1::TaskState& state = *report.add_slots()->mutable_state();
    state.set_phase(told_to_stop_ ? v1::TaskState::ENDED : v1::TaskState::RUNNING);
    state.set_no_progress(StillSeconds() >= 7);
    *state.mutable_wait_history() = histories_[rank];
    server_.core().Handle({.id = streams_[rank]}, report);
  }

  void Settle() {
    for (std::vector<Reply> replies; !(replies = server_.TakeEffects().replies).empty();) {
      server_.core().CheckInvariants();
      for (const Reply& reply : replies) {
        server_.core().Drained(reply.call);
        if (reply.call == streams_[0] || reply.call == streams_[1]) {
          Obey(reply.call == streams_[0] ? 0 : 1, reply);
        } else {
          answer_ = reply;
        }
      }
    }
  }

  void Obey(int rank, const Reply& reply) {
    v1::AgentOrder order;
    ASSERT_TRUE(order.ParseFromString(reply.message.value_or("")));
    if (reply.last) streams_[rank] = 0;
    for (const v1::Assignment& task : order.wanted().placement().assignments()) {
      told_to_stop_ |= task.want() >= v1::Assignment::STOP;
    }
    for (const v1::Probe& probe : order.wanted().probes()) {
      ++probes_;
      if (rank == silent_rank_) continue;
      v1::AgentReport report;
      v1::ProbeAnswer& answer = *report.add_probe_answers();
      answer.set_id(probe.id());
      // An agent that speaks of a task of another's, here worker:7, is not believed.
      *answer.mutable_stacks() =
          StacksOf({rank == 0 ? RanksAt({0, 7}, v1::StackGroup::STUCK, line_, StillSeconds())
                              : RanksAt({1}, v1::StackGroup::WAITING, 65, StillSeconds())});
      if (alter_) alter_(rank, *answer.mutable_stacks()->mutable_groups(0));
      Report(rank, report);
    }
  }

  TestServer server_{/*durable=*/false};
  std::array<CallId, 2> streams_{};
  std::optional<absl::Time> paused_at_;
  int line_ = 0;
  // If set, it changes what an agent says of its task.
  std::function<void(int rank, v1::StackGroup&)> alter_;
  std::array<v1::WaitHistory, 2> histories_;
  int silent_rank_ = -1;
  bool told_to_stop_ = false;
  int probes_ = 0;
  std::optional<Reply> answer_;
};

TEST_F(HangWatchTest, ASteadyJobIsNeverProbed) {
  StartJob();
  Pause(6, 40);
  Pass(100);
  EXPECT_EQ(probes_, 0);
  EXPECT_THAT(Notices(), ::testing::IsEmpty());
}

TEST_F(HangWatchTest, APlaceIsMentionedAgainOnlyAfterTwiceItsLongestPause) {
  StartJob();
  Pause(10, 40);
  Pause(18, 40);
  Pause(40, 40);
  Pause(9, 50);
  EXPECT_THAT(Notices(), ::testing::ElementsAre(
                             "no progress for 7s", "the job is making progress again after 10s",
                             "no progress for 36s", "the job is making progress again after 40s",
                             "no progress for 7s", "the job is making progress again after 9s"));
  EXPECT_FALSE(Status().has_hang());
}

TEST_F(HangWatchTest, ATaskThatComesOutOfASlowImportHasTheUsualTimeToCatchUp) {
  StartJob();
  alter_ = [this](int rank, v1::StackGroup& group) {
    group.set_importing(rank == 0 && StillSeconds() < 12);
  };
  Pause(17, 40);
  EXPECT_THAT(Notices(), ::testing::IsEmpty());
  Pause(24, 50);
  EXPECT_THAT(Notices(), ::testing::SizeIs(2));
}

TEST_F(HangWatchTest, TheEndOfEachPauseIsAnnounced) {
  StartJob();
  Pause(10, 40);
  Pause(10, 50);
  EXPECT_THAT(Notices(),
              ::testing::Contains("the job is making progress again after 10s").Times(2));
}

TEST_F(HangWatchTest, TheTimeoutFailsTheAttemptEvenAtAKnownPlace) {
  StartJob(/*hang_timeout_s=*/30);
  Pause(25, 40);
  EXPECT_FALSE(Status().has_verdict());
  Pause(32, 40);
  const v1::Verdict verdict = Status().verdict();
  EXPECT_EQ(verdict.cause(), v1::Verdict::HUNG);
  EXPECT_THAT(
      verdict.summary(),
      ::testing::StartsWith("no progress for 30s (--hang-timeout): worker:0 on n0 is stuck"));
  ASSERT_EQ(verdict.culprits_size(), 1);
  EXPECT_EQ(verdict.stacks().groups(0).site().frame().line(), 40);
}

TEST_F(HangWatchTest, AHostThatDoesNotAnswerIsNamedAndBlamesNobody) {
  StartJob(/*hang_timeout_s=*/10);
  silent_rank_ = 0;
  server_.core().Handle({.id = server_.NewCall()}, v1::GetStacksRequest());
  Pass(3);
  v1::Stacks stacks;
  ASSERT_TRUE(stacks.ParseFromString(answer_.value().message.value()));
  EXPECT_EQ(stacks.groups_size(), 1);
  EXPECT_EQ(stacks.unread(0).host(), "n0");
  Pause(20, 40);
  EXPECT_THAT(Status().verdict().summary(), ::testing::HasSubstr("worker:0 on n0 cannot be seen"));
  EXPECT_EQ(Status().verdict().culprits_size(), 0);
}

// Makes worker:0 run, while worker:1 idles outside any wait.
void BusyBesideIdle(int rank, v1::StackGroup& group) {
  group.set_activity(rank == 0 ? v1::StackGroup::RUNNING : v1::StackGroup::STUCK);
}

TEST_F(HangWatchTest, AnIdleTasksHoursDoNotCountAsAWaitWhenAHostIsLateToAnswer) {
  StartJob(/*hang_timeout_s=*/100);
  alter_ = BusyBesideIdle;
  paused_at_ = server_.now();
  Pass(200);
  silent_rank_ = 0;
  Pass(40);
  silent_rank_ = -1;
  Pass(40);
  EXPECT_FALSE(Status().has_verdict());
  EXPECT_THAT(Notices(), ::testing::IsEmpty());

  alter_ = nullptr;
  Pass(140);
  EXPECT_EQ(Status().verdict().cause(), v1::Verdict::HUNG);
}

TEST_F(HangWatchTest, AWaitEndsThoughATaskStillStandsStill) {
  StartJob();
  paused_at_ = server_.now();
  Pass(10);
  EXPECT_TRUE(Status().has_hang());
  alter_ = BusyBesideIdle;
  Pass(10);
  EXPECT_FALSE(Status().has_hang());
  alter_ = nullptr;
  line_ = 50;
  Pass(20);
  EXPECT_THAT(Notices(),
              ::testing::ElementsAre("no progress for 7s",
                                     ::testing::StartsWith("the job is making progress again"),
                                     "no progress for 7s"));
}

TEST_F(HangWatchTest, AnAgentsWildNumbersAndTextsAreCutToSize) {
  StartJob();
  paused_at_ = server_.now();
  for (const double wild : {std::nan(""), -HUGE_VAL, HUGE_VAL, 1e300}) {
    alter_ = [wild](int, v1::StackGroup& group) {
      group.set_still_s(wild);
      group.set_least_still_s(wild);
      group.mutable_site()->mutable_frame()->set_function(std::string(1 << 16, 'f'));
    };
    Pass(40);
    EXPECT_EQ(Status().has_hang(), wild > 0);
    EXPECT_TRUE(std::isfinite(Status().hang().since_at()));
    EXPECT_LT(Status().hang().summary().size(), 4096);
  }
}

TEST_F(HangWatchTest, StatusNotesTheTaskThatWaitsLeast) {
  StartJob();
  for (int rank = 0; rank < 2; ++rank) {
    histories_[rank].set_samples(150);
    histories_[rank].mutable_shares()->Resize(4, rank == 0 ? 0.5F : 0.02F);
  }
  Pass(1);
  const std::string text = FormatStatus(Status(), {});
  EXPECT_THAT(text, ::testing::ContainsRegex("\nworker:1 [^\n]*slow: holds the others up"));
  EXPECT_THAT(text, ::testing::Not(::testing::ContainsRegex("\nworker:0 [^\n]*slow")));
}

TEST_F(HangWatchTest, ACallForStacksFailsWhenTheJobEndsFirst) {
  StartJob();
  silent_rank_ = 0;
  server_.core().Handle({.id = server_.NewCall()}, v1::GetStacksRequest());
  server_.core().Handle({.id = server_.NewCall()}, v1::StopJobRequest());
  Pass(1);
  EXPECT_TRUE(absl::IsAborted(answer_.value().status));
}

}  // namespace
}  // namespace muster
