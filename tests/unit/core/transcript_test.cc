// Runs each file in transcripts/ against the core. A line that starts with two
// spaces is what the core answered to the command above it. With MUSTER_REWRITE=1
// the files are rewritten, so that a change of behaviour is reviewed as a diff.
//
//   server [durable]          start afresh
//   events                    from here on, show the events and not the answers
//   job {RegisterRequest}     what later agents bring, unless they say otherwise
//   connect A {RegisterRequest}   open agent A's control stream, with one slot by default
//   report A {AgentReport}    for A's current attempt and proposal
//   exit A CODE [STDERR]      A's tasks end by themselves
//   stopped A                 A's tasks end as they were told to
//   call C METHOD {request}   any other RPC; C names the call
//   ticket [JOB]              later calls have a ticket for that job alone, or for all
//   drop A|C                  the connection breaks
//   sees A {StackGroup}       from here on, A answers each probe with that for its tasks
//   health A {Health}         A answers its open health check with that, and each later one
//   time                      show where the job's time has gone
//   pause A                   A sends no more heartbeats
//   print TASK                the task has printed something
//   advance DURATION          with heartbeats
//   freeze DURATION           the server is paused for so long
//   hold | commit             the disk stalls, or catches up
//   crash                     the server loses what is not on disk, and starts again
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/units.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "proto/event.h"
#include "proto/tasks.h"
#include "tests/unit/core/test_server.h"
#include "tests/unit/core/transcript_format.h"

namespace muster {
namespace {

using Lines = std::vector<std::string>;

template <typename Message>
Message FromText(const std::string& text, Message message = {}) {
  CHECK(google::protobuf::TextFormat::MergeFromString(text, &message)) << text;
  return message;
}

template <typename Message>
Lines Show(const std::string& bytes) {
  Message message;
  CHECK(message.ParseFromString(bytes));
  if constexpr (requires { Summarize(message); }) {
    return Summarize(message);
  } else {
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string text;
    printer.PrintToString(message, &text);
    return {"{ " + text + "}"};
  }
}

// Splits off the first word.
std::string Shift(std::string& text) {
  std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(' ', 1));
  text = std::move(parts.second);
  return parts.first;
}

v1::AgentOrder WithOnly(const v1::Wanted& wanted) {
  v1::AgentOrder order;
  *order.mutable_wanted() = wanted;
  return order;
}

class Transcript {
 public:
  Transcript() {
    Method<v1::RegisterRequest, v1::RegisterResponse>("Register");
    Method<v1::LeaveRequest, v1::LeaveResponse>("Leave");
    Method<v1::GetClusterSpecRequest, v1::GetClusterSpecResponse>("GetClusterSpec");
    Method<v1::BroadcastRequest, v1::BroadcastResponse>("Broadcast");
    Method<v1::WaitRequest, v1::WaitResponse>("Wait");
    Method<v1::ReadRequest, v1::ReadResponse>("Read");
    Method<v1::BarrierRequest, v1::BarrierResponse>("Barrier");
    Method<v1::WatchRequest, v1::WatchResponse>("Watch");
    Method<v1::CreateJobRequest, v1::CreateJobResponse>("CreateJob");
    Method<v1::ReportHostRequest, v1::ReportHostResponse>("ReportHost");
    Method<v1::SendInputRequest, v1::SendInputResponse>("SendInput");
    Method<v1::GetJobRequest, v1::JobStatus>("GetJob");
    Method<v1::WatchJobRequest, v1::JobStatus>("WatchJob");
    Method<v1::StopJobRequest, v1::StopJobResponse>("StopJob");
    Method<v1::SignalJobRequest, v1::SignalJobResponse>("SignalJob");
    Method<v1::RemoveJobRequest, v1::RemoveJobResponse>("RemoveJob");
  }

  std::string Run(std::string rest) {
    const std::string verb = Shift(rest);
    if (verb == "server") {
      server_.emplace(rest == "durable");
      agents_.clear();
      open_.clear();
      holding_ = false;
    } else if (verb == "job") {
      job_ = FromText<v1::RegisterRequest>("job: 'j' " + rest);
    } else if (verb == "events") {
      show_events_ = true;
    } else if (verb == "ticket") {
      only_job_ = rest;
    } else if (verb == "call") {
      const std::string name = Shift(rest);
      methods_.at(Shift(rest))(name, rest);
    } else if (verb == "advance" || verb == "freeze") {
      Pass(*ParseDuration(rest), verb == "freeze");
    } else if (verb == "hold" || verb == "commit") {
      holding_ = verb == "hold";
    } else if (verb == "crash") {
      server_->Crash();
      server_->Start();
      open_.clear();
      holding_ = false;
    } else if (verb == "time") {
      for (const std::string& line : SummarizeTime(*server_->core().Resolve({}, ""))) {
        absl::StrAppend(&output_, "  ", line, "\n");
      }
    } else if (verb == "print") {
      server_->core().NoteOutput(server_->core().Resolve({}, "")->id(), 0, *ParseTask(rest));
    } else {
      const std::string name = Shift(rest);
      RunOnCall(verb, name, rest);
    }
    Settle();
    return std::exchange(output_, "");
  }

 private:
  struct Agent {
    v1::RegisterRequest request;
    v1::Wanted wanted;
    bool paused = false;
    std::optional<v1::StackGroup> sees;
    std::optional<v1::Health> health;
    // The number of the health check that it has yet to answer, or 0.
    int64_t open_check = 0;
  };
  struct Open {
    std::string name;
    std::function<Lines(const std::string&)> show;
  };

  template <typename Request, typename Response>
  void Method(const std::string& method) {
    methods_[method] = [this](const std::string& name, const std::string& text) {
      server_->core().Handle({.id = Begin(name, Show<Response>), .only_job = only_job_},
                             FromText<Request>(text));
    };
  }

  CallId Begin(const std::string& name, std::function<Lines(const std::string&)> show) {
    const CallId call = calls_[name] = server_->NewCall();
    open_[call] = {name, std::move(show)};
    return call;
  }

  void Connect(const std::string& name, const std::string& text) {
    const bool known = agents_.contains(name);
    Agent& agent = agents_[name];
    agent.paused = false;
    if (!known) {
      agent.request = job_;
      agent.request.set_agent_id(name);
      agent.request.mutable_offer()->set_name(name);
      agent.request.mutable_offer()->set_host(absl::StrCat("10.0.0.", agents_.size()));
    }
    const auto own = FromText<v1::RegisterRequest>(text);
    if (own.has_shape()) agent.request.clear_shape();
    if (!own.offer().slots().empty()) agent.request.mutable_offer()->clear_slots();
    agent.request.MergeFrom(own);
    auto& slots = *agent.request.mutable_offer()->mutable_slots();
    if (slots.empty()) slots.Add();
    for (int i = 0; i < slots.size(); ++i) {
      if (slots[i].port() == 0) slots[i].set_port(7000 + i);
    }
    Begin(name, [&agent](const std::string& bytes) {
      v1::AgentOrder order;
      CHECK(order.ParseFromString(bytes));
      if (order.health_check() != 0) agent.open_check = order.health_check();
      // A check that is answered at once is not shown.
      if (agent.health) order.clear_health_check();
      if (!order.has_wanted()) return Summarize(order);
      const Lines before = Summarize(WithOnly(agent.wanted));
      agent.wanted = order.wanted();
      // An order that only brings a probe or such a check is not shown.
      const bool asks = !agent.wanted.probes().empty() || agent.open_check != 0;
      if (asks && Summarize(order) == before) return Lines();
      return Summarize(order);
    });
    v1::AgentReport report;
    *report.mutable_register_() = agent.request;
    Send(name, report);
  }

  void Send(const std::string& name, v1::AgentReport report) {
    if (report.attempt() == 0) report.set_attempt(agents_.at(name).wanted.attempt());
    if (open_.contains(calls_.at(name))) server_->core().Handle({.id = calls_.at(name)}, report);
  }

  void RunOnCall(const std::string& verb, const std::string& name, std::string rest) {
    if (verb == "connect") {
      Connect(name, rest);
      return;
    }
    if (verb == "drop") {
      open_.erase(calls_.at(name));
      server_->core().Cancel(calls_.at(name));
      return;
    }
    Agent& agent = agents_.at(name);
    v1::AgentReport report;
    if (verb == "pause") {
      agent.paused = true;
    } else if (verb == "health") {
      agent.health = FromText<v1::Health>(rest);
    } else if (verb == "sees") {
      agent.sees = FromText<v1::StackGroup>(
          "ranked: true site { frame { file: 'a.py' line: 7 function: 'main' } } " + rest);
      for (const v1::Assignment& task : agent.wanted.placement().assignments()) {
        agent.sees->add_members()->set_task(TaskName(task.task()));
      }
    } else if (verb == "report") {
      report.set_proposal(agent.wanted.proposal());
      report = FromText(rest, report);
    } else {
      CHECK(verb == "exit" || verb == "stopped") << verb;
      v1::TaskState state;
      state.set_phase(v1::TaskState::ENDED);
      state.set_running_s(1);
      state.mutable_exit()->set_induced(verb == "stopped");
      state.mutable_exit()->set_code(verb == "exit" ? std::stoi(Shift(rest)) : 143);
      state.mutable_exit()->set_stderr_tail(absl::StrReplaceAll(rest, {{"\\n", "\n"}}));
      for (const v1::Assignment& task : agent.wanted.placement().assignments()) {
        v1::SlotReport& slot = *report.add_slots();
        slot.set_slot(task.slot());
        *slot.mutable_state() = state;
      }
    }
    Send(name, report);
  }

  void Pass(absl::Duration duration, bool frozen) {
    const absl::Time end = server_->now() + duration;
    while (server_->now() < end) {
      const absl::Time beat = server_->now() + absl::Seconds(1);
      server_->SetTime(frozen ? end : std::min({end, beat, server_->core().NextDeadline()}));
      Settle();
      for (const auto& [name, agent] : agents_) {
        if (agent.paused) continue;
        auto report = FromText<v1::AgentReport>("serial: 1");
        for (const v1::Probe& probe : agent.wanted.probes()) {
          if (!agent.sees) break;
          v1::ProbeAnswer& answer = *report.add_probe_answers();
          answer.set_id(probe.id());
          *answer.mutable_stacks()->add_groups() = *agent.sees;
        }
        Send(name, report);
      }
      Settle();
    }
  }

  void Settle() {
    for (bool busy = true; busy;) {
      server_->core().CheckInvariants();
      const Effects effects = server_->TakeEffects();
      server_->core().CheckInvariants();
      for (const v1::Event& event : effects.events) {
        if (show_events_) absl::StrAppend(&output_, "  ", DescribeEvent(event), "\n");
      }
      busy = !effects.replies.empty() || (server_->has_uncommitted() && !holding_);
      while (server_->has_uncommitted() && !holding_) server_->Commit();
      for (const Reply& reply : effects.replies) {
        const Open& open = open_.at(reply.call);
        Lines lines = reply.message ? open.show(*reply.message) : Lines{"end of stream"};
        if (!reply.status.ok()) {
          if (!reply.message) lines.clear();
          lines.push_back(reply.status.ToString());
        }
        for (const std::string& line : lines) {
          if (!show_events_) absl::StrAppend(&output_, "  ", open.name, ": ", line, "\n");
        }
        if (reply.last) open_.erase(reply.call);
        server_->core().Drained(reply.call);
      }
      busy |= AnswerHealthChecks();
    }
  }

  // Returns whether there were any.
  bool AnswerHealthChecks() {
    bool answered = false;
    for (auto& [name, agent] : agents_) {
      if (agent.open_check == 0 || !agent.health || agent.paused) continue;
      v1::AgentReport report;
      *report.mutable_health() = *agent.health;
      report.mutable_health()->set_check(agent.open_check);
      agent.open_check = 0;
      Send(name, report);
      answered = true;
    }
    return answered;
  }

  std::optional<TestServer> server_;
  std::map<std::string, std::function<void(const std::string&, const std::string&)>> methods_;
  v1::RegisterRequest job_;
  std::string only_job_;
  std::map<std::string, Agent> agents_;
  std::map<std::string, CallId> calls_;
  std::map<CallId, Open> open_;
  bool holding_ = false;
  bool show_events_ = false;
  std::string output_;
};

std::set<std::string> TranscriptNames() {
  std::set<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator("tests/unit/core/transcripts")) {
    names.insert(file.path().stem());
  }
  return names;
}

class TranscriptTest : public testing::TestWithParam<std::string> {};

TEST_P(TranscriptTest, MatchesTheCore) {
  const std::string path = absl::StrCat("tests/unit/core/transcripts/", GetParam(), ".txt");
  const std::string expected = *ReadFile(path);
  Transcript transcript;
  std::string actual;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripTrailingAsciiWhitespace(expected), '\n')) {
    if (absl::StartsWith(line, "  ")) continue;
    absl::StrAppend(&actual, line, "\n");
    if (!line.empty() && line[0] != '#') actual += transcript.Run(std::string(line));
  }
  if (std::getenv("MUSTER_REWRITE") != nullptr) {
    ASSERT_TRUE(ReplaceFile(path, actual).ok());
  } else {
    EXPECT_EQ(actual, expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Core, TranscriptTest, testing::ValuesIn(TranscriptNames()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace muster
