#include "tools/run/foreground.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/own_verdict.h"
#include "client/report/allocation.h"
#include "client/report/verdict.h"
#include "deploy/launch/session/child_processes.h"
#include "proto/limits.h"
#include "tools/run/await_commands.h"
#include "tools/run/input.h"
#include "tools/run/supervisor.h"

namespace muster {
namespace {

// After a stop signal, output that is blocked or far behind gets this long to be shown.
constexpr absl::Duration kOutputTimeout = absl::Seconds(3);
// How long a viewer that was cancelled gets to return.
constexpr absl::Duration kCancelTimeout = absl::Seconds(1);
// Once the agents have stopped without the server, its verdict is awaited for this long.
constexpr absl::Duration kVerdictTimeout = absl::Seconds(2);
// So many work queues are first needed while tasks run, or at the end.
constexpr int kLateForegroundThreads = 5;
constexpr size_t kMostUntoldHostsNamed = 8;

// It is no failure that the reader of stdout has seen enough.
bool IsWriteFailure(const absl::Status& status) {
  return !status.ok() && !absl::IsCancelled(status);
}

v1::Verdict LostServerVerdict(absl::string_view summary) {
  return OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, summary);
}

}  // namespace

Foreground::Foreground(RunSetup setup, SignalPolicy policy, pid_t supervisor, Pipe pipe)
    : setup_(std::move(setup)),
      supervisor_(supervisor),
      policy_(std::move(policy)),
      signals_(loop_, policy_.HeededSignals(IsIgnored), [this](int signal) { OnSignal(signal); }),
      pipe_(loop_, std::move(pipe), std::bind_front(&Foreground::OnSupervisorMessage, this)),
      renderer_(setup_.request.render),
      progress_(loop_, renderer_),
      client_(setup_.Connect()),
      viewer_(*client_.connection(), renderer_, setup_.request.logs,
              {.connect_timeout = setup_.ReconnectWindow(),
               .reconnect_timeout = setup_.ReconnectWindow()}),
      stopper_(loop_, std::bind_front(&Foreground::StopWithoutServer, this)) {}

absl::StatusOr<int> Foreground::Run() {
  const Plan& plan = setup_.request.plan;
  const bool dry_run = plan.policy().dry_run();
  const bool detach = plan.launch.detach && !dry_run;
  // Even closing a file waits for its file system.
  if (setup_.server != nullptr) cleaner_.Post([this] { setup_.server->CloseInChild(); });
  if (const absl::Status status = CreateJob(); !status.ok()) {
    AwaitSupervisor();
    if (policy_.stop_signal() == 0) return status;
    verdict_ = OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + policy_.stop_signal(),
                          absl::StrCat("stopped by ", SignalName(policy_.stop_signal())));
    return verdict_->exit_code();
  }
  WatchJob();
  if (!detach && !dry_run) ShowOutput();
  ReserveThreads(kLateForegroundThreads);
  const auto may_detach = [&] {
    const bool started = verdict_ ? verdict_->result() == v1::Verdict::SUCCEEDED
                                  : commands_run_ || has_waited_for_resources_;
    return detach && started && policy_.stop_signal() == 0;
  };
  loop_.RunUntil([&] { return verdict_ || pipe_.peer_gone() || stop_waiting_ || may_detach(); });
  progress_.Stop();
  if (may_detach()) return Detach();

  v1::Verdict verdict;
  std::string report;
  if (verdict_) {
    verdict = *verdict_;
    ForegroundMessage message;
    message.set_job_ended(verdict.cause());
    pipe_.Send(message);
    FinishOutput(verdict);
    if (dry_run) {
      ASSIGN_OR_RETURN(report, FinishDryRun());
    } else {
      AwaitSupervisor();
    }
  } else if (pipe_.peer_gone()) {
    ASSIGN_OR_RETURN(verdict, HandleSupervisorDeath());
  } else {
    verdict = OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + policy_.stop_signal(),
                         absl::StrCat("left job ", setup_.job.id(), " to stop by itself"));
    FinishOutput(verdict);
  }
  if (!refusal_.empty()) {
    verdict = OwnVerdict(v1::Verdict::LAUNCH_FAILED, kExitGaveUp, "it did not start: " + refusal_);
    verdict_ = verdict;
  }
  PrintResult(verdict, report);
  if (output_failed_ && verdict.exit_code() == 0) verdict.set_exit_code(kExitGaveUp);
  VLOG(1) << "exiting with status " << verdict.exit_code();
  return verdict.exit_code();
}

bool Foreground::RunAndWait(WorkQueue& queue, std::function<void()> work,
                            const std::function<bool()>& give_up) {
  const auto done = std::make_shared<bool>(false);
  queue.Post([this, done, work = std::move(work)] {
    work();
    loop_.Post([done] { *done = true; });
  });
  loop_.RunUntil([&] { return *done || give_up(); });
  return *done;
}

absl::Status Foreground::CreateJob() {
  // An embedded server creates the job by itself.
  if (setup_.access.embedded) return absl::OkStatus();
  VLOG(1) << "creating the job on the server at " << setup_.ticket.address;
  const auto status = std::make_shared<absl::Status>();
  const auto create = [this, status] {
    *status = Client(client_.connection(), {}).CreateJob(setup_.job).status();
  };
  if (!RunAndWait(calls_, create, [this] { return policy_.stop_signal() != 0; })) {
    return absl::CancelledError();
  }
  RETURN_IF_ERROR(*status);
  ForegroundMessage message;
  message.set_job_created(true);
  pipe_.Send(message);
  return absl::OkStatus();
}

void Foreground::WatchJob() {
  job_watcher_.Post([this] {
    const absl::StatusOr<v1::JobStatus> end = client_.AwaitEnd(
        [this](const v1::JobStatus& job) { loop_.Post([this, job] { OnStatus(job); }); });
    if (end.ok()) return;
    loop_.Post([this, error = end.status()] { verdict_ = LostServerVerdict(error.message()); });
  });
}

void Foreground::WatchCommands() {
  command_watcher_.Post([this] {
    const absl::StatusOr<bool> running = AwaitCommands(client_);
    // If the server is lost, WatchJob() gives the verdict.
    LOG_IF_ERROR(Annotate(running.status(), "cannot ask whether the commands run"));
    if (running.value_or(false)) loop_.Post([this] { commands_run_ = true; });
  });
}

void Foreground::OnStatus(const v1::JobStatus& job) {
  VLOG(1) << "the job is " << v1::JobStatus::Phase_Name(job.phase())
          << (job.waiting_for().empty() ? "" : ": ") << job.waiting_for();
  progress_.Update(job);
  if (job.has_verdict()) verdict_ = job.verdict();
  if (job.waits_for_resources() && setup_.request.plan.launch.detach) {
    progress_.Say("the job waits: " + job.waiting_for());
    has_waited_for_resources_ = true;
  }
  if (job.placed_at() == 0 || tasks_placed_) return;
  tasks_placed_ = true;
  if (setup_.request.plan.launch.detach && !job.has_verdict()) WatchCommands();
  if (job.policy().has_stdin_task() && !job.has_verdict()) {
    stdin_reader_.Post([this] { ForwardInput(client_, setup_.job.launcher_id(), renderer_); });
  }
}

void Foreground::OnSupervisorMessage(const SupervisorMessage& message) {
  if (message.has_notice()) progress_.Say(message.notice());
  if (message.has_activity()) progress_.SetActivity(message.activity());
  if (message.has_refusal()) refusal_ = message.refusal();
  if (message.has_server_error()) server_error_ = message.server_error();
  if (message.has_state_hung_s()) OnStateHang(absl::Seconds(message.state_hung_s()));
  if (message.has_agents_stopped()) OnAgentsStopped(message.agents_stopped());
}

void Foreground::OnStateHang(absl::Duration silence) {
  const bool hung = silence > absl::ZeroDuration();
  if (hung && state_hung_for_ == absl::ZeroDuration()) {
    progress_.Say(absl::StrCat(DescribeHang(setup_.job_dir, silence),
                               "; the tasks go on, and their output waits for it"));
  }
  state_hung_for_ = silence;
  stopper_.SetStateDirectoryHung(hung);
}

void Foreground::OnSignal(int signal) {
  const SignalPolicy::Decision decision = policy_.Decide(signal, MonotonicNow());
  VLOG(1) << "received " << SignalName(signal) << ": " << decision.ToString();
  if (decision.action == SignalPolicy::Action::kRelay) RelaySignal(decision.signal);
  if (!decision.asks_to_stop()) return;
  if (decision.action == SignalPolicy::Action::kGiveUp || verdict_) {
    VLOG(1) << "waiting no longer";
    stop_waiting_ = true;
  } else {
    StopOnSignal(signal, decision.action);
  }
}

void Foreground::RelaySignal(int signal) {
  calls_.Post([this, signal] {
    const absl::Status status =
        Annotate(client_.Signal(signal), SignalName(signal) + " was not sent");
    if (status.ok()) return;
    loop_.Post([this, status] { progress_.Say(std::string(status.message())); });
  });
}

void Foreground::StopOnSignal(int signal, SignalPolicy::Action action) {
  using enum SignalPolicy::Action;
  v1::StopJobRequest request;
  request.set_signal(policy_.stop_signal());
  request.set_reason(absl::StrCat("by ", SignalName(signal)));
  if (action == kKill) request.set_force(v1::StopJobRequest::KILL);
  if (action == kAbandon) request.set_force(v1::StopJobRequest::ABANDON);
  stopper_.Stop(client_, request);
  if (signal != SIGINT) return;
  if (action == kStop) {
    progress_.Say(absl::StrCat("stopping; the tasks have ", HumanDuration(setup_.Grace()),
                               ", or press Ctrl-C again to kill them"));
  } else if (action == kKill) {
    progress_.Say("killing the tasks; press Ctrl-C again to kill their finalizers too");
  }
}

void Foreground::StopWithoutServer(const v1::StopJobRequest& request) {
  if (verdict_) return;
  if (pipe_.peer_gone()) {
    // Only the local agents are left within reach. They are this process's children in the
    // supervisor's group, so while there is one, the group's number is not another's.
    siginfo_t child{};
    if (waitid(P_PGID, supervisor_, &child, WEXITED | WNOHANG | WNOWAIT) == 0) {
      kill(-supervisor_, SIGTERM);
    }
    return;
  }
  if (state_hung_for_ == absl::ZeroDuration()) {
    progress_.Say("the server does not answer, so the hosts are told to stop without it");
  }
  ForegroundMessage message;
  *message.mutable_stop_agents() = request;
  pipe_.Send(message);
}

void Foreground::OnAgentsStopped(const SupervisorMessage::AgentsStopped& stopped) {
  const int signal = policy_.stop_signal() != 0 ? policy_.stop_signal() : SIGTERM;
  v1::Verdict verdict = OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + signal,
                                   absl::StrCat("stopped by ", SignalName(signal)));
  verdict.add_notes(
      "the server did not answer, so it lacks the tasks' last output, and may show their hosts as "
      "lost");
  if (!stopped.untold_hosts().empty()) {
    verdict.add_notes(
        absl::StrCat("the connection to ",
                     ListSome({stopped.untold_hosts().begin(), stopped.untold_hosts().end()},
                              kMostUntoldHostsNamed),
                     " is lost, so tasks may run there until their --reconnect-window has passed"));
  }
  verdict_timeout_ = loop_.After(kVerdictTimeout, [this, verdict] {
    if (!verdict_) verdict_ = verdict;
  });
}

void Foreground::CleanUp(std::function<void()> work) {
  const EventLoop::Subscription timeout = loop_.After(kHungAfter, [] {});
  const bool done = RunAndWait(cleaner_, std::move(work), [&] { return !timeout.active(); });
  if (!done) progress_.Say(DescribeHang(setup_.job_dir, kHungAfter));
}

void Foreground::ShowOutput() {
  showing_output_ = true;
  output_writer_.Post([this] {
    absl::Status status = viewer_.Run();
    status.Update(renderer_.out_status());
    if (IsWriteFailure(renderer_.out_status())) output_failed_ = true;
    loop_.Post([this, status] { OnOutputEnd(status); });
  });
  // The writing end of a pipe becomes readable only when its reader has gone.
  struct stat out {};
  if (fstat(STDOUT_FILENO, &out) != 0 || !S_ISFIFO(out.st_mode) ||
      (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY) {
    return;
  }
  stdout_closed_ = loop_.OnReadable(STDOUT_FILENO, [this] {
    stdout_closed_ = {};
    if (verdict_ || policy_.stop_signal() != 0) return;
    progress_.Say(
        absl::StrCat("stdout is closed, but the job goes on and its output is stored; "
                     "Ctrl-C or '",
                     CommandHint("stop"), "' stops it"));
  });
}

void Foreground::OnOutputEnd(const absl::Status& status) {
  VLOG(1) << "the output has ended: " << status;
  showing_output_ = false;
  if (status.ok() || absl::IsCancelled(status) || pipe_.peer_gone()) return;
  progress_.Say(absl::StrCat("not all of the output was shown (", status.message(), "); '",
                             CommandHint("logs"), "' has what was stored"));
}

std::string Foreground::CommandHint(absl::string_view command) const {
  const JobReference& job = setup_.reference;
  return absl::StrCat("muster ", command, " ", job.job, job.options.empty() ? "" : " ",
                      job.options);
}

int Foreground::Detach() {
  VLOG(1) << "detaching";
  detached_ = true;
  ForegroundMessage message;
  message.set_detach(true);
  pipe_.Send(message);
  progress_.Drain();
  renderer_.Finish();
  return WriteAll(STDOUT_FILENO, setup_.job.id() + "\n").ok() ? 0 : kExitGaveUp;
}

absl::StatusOr<v1::Verdict> Foreground::HandleSupervisorDeath() {
  const int status = AwaitSupervisor();
  // With that status and no server error, it was ended by ExplainThreadShortage().
  const std::string how_it_ended = status == kExitGaveUp
                                       ? "could not start a thread; raise 'ulimit -u'"
                                       : DescribeShellStatus(status);
  if (!server_error_.empty()) return absl::UnavailableError(server_error_);
  if (setup_.access.embedded) {
    client_.connection()->Close();
    CleanUp([this] {
      // The server may have removed these already.
      unlink(std::string(absl::StripPrefix(setup_.access.ticket.address, "unix:")).c_str());
      unlink((setup_.job_dir + "/ticket").c_str());
    });
    verdict_ = LostServerVerdict(absl::StrCat("its server (pid ", supervisor_, ") ", how_it_ended));
  } else {
    v1::StopJobRequest stop;
    stop.set_reason(absl::StrCat("because its supervisor ", how_it_ended));
    stop.set_signal(SIGTERM);
    stopper_.Stop(client_, stop);
    loop_.RunUntil([this] { return verdict_ || stop_waiting_; });
    if (!verdict_) {
      return absl::UnavailableError(absl::StrCat("the job's supervisor ", how_it_ended));
    }
  }
  v1::Verdict verdict = *verdict_;
  FinishOutput(verdict);
  // The local agents were in the supervisor's process group, and are now this process's children.
  const auto reap = [this] {
    while (waitpid(-supervisor_, nullptr, 0) > 0) continue;
  };
  RunAndWait(orphan_reaper_, reap, [this] { return stop_waiting_; });
  return verdict;
}

void Foreground::FinishOutput(v1::Verdict& verdict) {
  const bool limited = policy_.stop_signal() != 0 || verdict.cause() == v1::Verdict::SERVER_LOST;
  const bool server_was_up = !pipe_.peer_gone();
  const auto server_died = [&] {
    return setup_.access.embedded && server_was_up && pipe_.peer_gone();
  };
  const absl::Duration longest_hang = limited ? kHungAfter : kLongestStateHang;
  loop_.RunUntil(
      [&] {
        return !showing_output_ || stop_waiting_ || server_died() ||
               state_hung_for_ >= longest_hang;
      },
      limited ? kOutputTimeout : absl::InfiniteDuration());
  if (!showing_output_) return;
  client_.connection()->Close();
  loop_.RunUntil([this] { return !showing_output_; }, kCancelTimeout);
  verdict.add_notes(
      absl::StrCat("not all of the output was shown; see '", CommandHint("logs"), "'"));
  if (verdict.exit_code() != 0) return;
  const int signal = policy_.stop_signal();
  verdict.set_exit_code(signal == 0 ? kExitGaveUp : kExitSignalBase + signal);
}

absl::StatusOr<std::string> Foreground::FinishDryRun() {
  const absl::StatusOr<v1::JobStatus> job = client_.GetJob();
  if (!setup_.access.embedded) LOG_IF_ERROR(Annotate(client_.Remove(), "cannot remove the job"));
  AwaitSupervisor();
  if (setup_.access.embedded) {
    CleanUp([this] {
      std::error_code error;
      std::filesystem::remove_all(setup_.job_dir, error);
      LOG_IF(WARNING, error) << "cannot remove " << setup_.job_dir << ": " << error.message();
    });
  }
  RETURN_IF_ERROR(job.status());
  return job->verdict().exit_code() == 0 ? FormatAllocation(*job, Style::Of(STDOUT_FILENO)) : "";
}

int Foreground::AwaitSupervisor() {
  pipe_.HangUp();
  stop_waiting_ = false;
  loop_.RunUntil(
      [this] { return pipe_.peer_gone() || stop_waiting_ || state_hung_for_ >= kHungAfter; });
  int status = 0;
  if (waitpid(supervisor_, &status, pipe_.peer_gone() ? 0 : WNOHANG) > 0) {
    VLOG(1) << "the supervisor " << DescribeShellStatus(ShellStatus(status));
  }
  return ShellStatus(status);
}

void Foreground::PrintResult(const v1::Verdict& verdict, const std::string& report) {
  // A viewer that is still blocked holds the renderer.
  const auto print = [this, verdict, report, renderer_is_free = !showing_output_] {
    if (renderer_is_free) {
      progress_.Drain();
      renderer_.Finish();
      if (!output_failed_ && IsWriteFailure(renderer_.out_status())) {
        output_failed_ = true;
        Say(renderer_.out_status().message());
      }
    }
    if (const absl::Status written = WriteAll(STDOUT_FILENO, report);
        !written.ok() && errno != EPIPE) {
      output_failed_ = true;
      Say(absl::StrCat("cannot print the allocation: ", written.message()));
    }
    PrintVerdict(verdict, setup_.reference);
  };
  const EventLoop::Subscription timeout = loop_.After(kOutputTimeout, [] {});
  RunAndWait(result_writer_, print,
             [&] { return policy_.stop_signal() != 0 && !timeout.active(); });
}

}  // namespace muster
