#include "tools/run/foreground.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/units.h"
#include "client/own_verdict.h"
#include "client/report/allocation.h"
#include "client/report/verdict.h"
#include "deploy/launch/children.h"
#include "proto/limits.h"
#include "tools/run/input.h"

namespace muster {
namespace {

// After a stop signal, output that is blocked or far behind gets this long.
constexpr absl::Duration kOutputPatience = absl::Seconds(3);
constexpr absl::Duration kLastWordsPatience = absl::Seconds(1);

v1::Verdict LostServerVerdict(absl::string_view summary) {
  return OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, summary);
}

}  // namespace

Foreground::Foreground(const Launch& launch, SignalPolicy policy, pid_t supervisor, Pipe lifeline)
    : launch_(launch),
      supervisor_(supervisor),
      policy_(std::move(policy)),
      signals_(loop_, policy_.HeededSignals(IsIgnored), [this](int signal) { OnSignal(signal); }),
      lifeline_(loop_, std::move(lifeline), std::bind_front(&Foreground::OnSupervisorFrame, this)),
      renderer_(launch.request.render),
      narrator_(loop_, renderer_),
      client_(launch.Connect()),
      viewer_(*client_.connection(), renderer_, launch.request.logs,
              {.connect_timeout = launch.ReconnectWindow(),
               .reconnect_timeout = launch.ReconnectWindow()}) {}

absl::StatusOr<int> Foreground::Run() {
  const Plan& plan = launch_.request.plan;
  const bool dry_run = plan.policy().dry_run();
  const bool detach = plan.launch.detach && !dry_run;
  if (const absl::Status status = CreateJob(); !status.ok()) {
    AwaitSupervisor();
    if (policy_.stop_signal() != 0) return kExitSignalBase + policy_.stop_signal();
    return status;
  }
  WatchJob();
  if (!detach && !dry_run) ShowOutput();
  const auto may_detach = [&] { return detach && started_ && policy_.stop_signal() == 0; };
  loop_.RunUntil([&] { return verdict_ || lifeline_.broken() || impatient_ || may_detach(); });
  narrator_.Stop();
  if (may_detach()) return Detach();

  v1::Verdict verdict;
  std::string report;
  if (verdict_) {
    verdict = *verdict_;
    lifeline_.Send(FrameKind::kEnded, absl::StrCat(verdict.cause()));
    FinishOutput(verdict);
    if (dry_run) {
      ASSIGN_OR_RETURN(report, ConcludeDryRun());
    } else {
      DismissSupervisor();
    }
  } else if (lifeline_.broken()) {
    ASSIGN_OR_RETURN(verdict, OutliveSupervisor());
  } else {
    verdict = OwnVerdict(v1::Verdict::STOP_REQUESTED, kExitSignalBase + policy_.stop_signal(),
                         absl::StrCat("left job ", launch_.job.id(), " to stop by itself"));
    FinishOutput(verdict);
  }
  Conclude(verdict, report);
  ReapSupervisor();
  return verdict.exit_code();
}

bool Foreground::Await(std::function<void()> work, const std::function<bool()>& unless) {
  const auto done = std::make_shared<bool>(false);
  std::thread([this, done, work = std::move(work)] {
    work();
    loop_.Post([done] { *done = true; });
  }).detach();
  loop_.RunUntil([&] { return *done || unless(); });
  return *done;
}

// An embedded server creates the job by itself.
absl::Status Foreground::CreateJob() {
  if (launch_.access.embedded) return absl::OkStatus();
  const auto status = std::make_shared<absl::Status>();
  const auto create = [this, status] {
    *status = Client(client_.connection(), {}).CreateJob(launch_.job).status();
  };
  if (!Await(create, [this] { return policy_.stop_signal() != 0; })) return absl::CancelledError();
  if (status->ok()) lifeline_.Send(FrameKind::kCreated);
  return *status;
}

void Foreground::WatchJob() {
  std::thread([this] {
    const absl::Status status = client_
                                    .AwaitEnd([this](const v1::JobStatus& job) {
                                      loop_.Post([this, job] { OnStatus(job); });
                                    })
                                    .status();
    if (!status.ok())
      loop_.Post([this, status] { verdict_ = LostServerVerdict(status.message()); });
  }).detach();
}

void Foreground::OnStatus(const v1::JobStatus& job) {
  narrator_.Update(job);
  if (job.has_verdict()) verdict_ = job.verdict();
  if (job.placed_at() == 0 || std::exchange(started_, true)) return;
  if (job.policy().has_stdin_task() && !job.has_verdict()) {
    std::thread([this] { ForwardInput(client_, launch_.job.launcher_id(), renderer_); }).detach();
  }
}

void Foreground::OnSupervisorFrame(FrameKind kind, const std::string& payload) {
  if (kind == FrameKind::kNotice) narrator_.Say(payload);
  if (kind == FrameKind::kActivity) narrator_.SetActivity(payload);
  if (kind == FrameKind::kError) server_error_ = payload;
  if (pid_t agent = 0; kind == FrameKind::kLeaving && absl::SimpleAtoi(payload, &agent)) {
    leaving_agents_.push_back(agent);
  }
}

void Foreground::OnSignal(int signal) {
  using enum SignalPolicy::Action;
  const SignalPolicy::Decision decision = policy_.Decide(signal, MonotonicNow());
  if (decision.action == kIgnore) return;
  if (decision.action == kRelay) {
    calls_.Post([this, relay = decision.signal] {
      const absl::Status status =
          Annotate(client_.Signal(relay), SignalName(relay) + " was not sent");
      if (!status.ok())
        loop_.Post([this, status] { narrator_.Say(std::string(status.message())); });
    });
  } else if (decision.action == kGiveUp || verdict_) {
    impatient_ = true;
  } else {
    v1::StopJobRequest stop;
    stop.set_signal(policy_.stop_signal());
    stop.set_reason(absl::StrCat("by ", SignalName(signal)));
    if (decision.action == kKill) stop.set_force(v1::StopJobRequest::KILL);
    if (decision.action == kAbandon) stop.set_force(v1::StopJobRequest::ABANDON);
    Stop(stop);
    if (signal != SIGINT) return;
    if (decision.action == kStop) {
      narrator_.Say(absl::StrCat("stopping; the tasks have ", HumanDuration(launch_.Grace()),
                                 ", or press Ctrl-C again to kill them"));
    } else if (decision.action == kKill) {
      narrator_.Say("killing the tasks; press Ctrl-C again to kill their finalizers too");
    }
  }
}

void Foreground::Stop(const v1::StopJobRequest& request) {
  calls_.Post([this, request] { client_.Stop(request).IgnoreError(); });
}

void Foreground::ShowOutput() {
  showing_output_ = true;
  std::thread([this] {
    absl::Status status = viewer_.Run();
    status.Update(renderer_.out_status());
    loop_.Post([this, status] { OnOutputEnd(status); });
  }).detach();
  // The writing end of a pipe is ready in this sense only when its reader has gone.
  struct stat out {};
  if (fstat(STDOUT_FILENO, &out) != 0 || !S_ISFIFO(out.st_mode) ||
      (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY) {
    return;
  }
  stdout_closed_ = loop_.OnReadable(STDOUT_FILENO, [this] {
    stdout_closed_ = {};
    if (verdict_ || policy_.stop_signal() != 0) return;
    narrator_.Say(
        absl::StrCat("stdout is closed, but the job goes on and its output is stored; "
                     "Ctrl-C or '",
                     Hint("stop"), "' stops it"));
  });
}

void Foreground::OnOutputEnd(const absl::Status& status) {
  showing_output_ = false;
  if (status.ok() || absl::IsCancelled(status) || lifeline_.broken()) return;
  narrator_.Say(absl::StrCat("not all of the output was shown (", status.message(), "); '",
                             Hint("logs"), "' has what was stored"));
}

std::string Foreground::Hint(absl::string_view command) const {
  const JobReference& job = launch_.reference;
  return absl::StrCat("muster ", command, " ", job.job, job.options.empty() ? "" : " ",
                      job.options);
}

int Foreground::Detach() {
  lifeline_.Send(FrameKind::kReleased);
  narrator_.Drain();
  renderer_.Finish();
  return WriteAll(STDOUT_FILENO, launch_.job.id() + "\n").ok() ? 0 : kExitGaveUp;
}

absl::StatusOr<v1::Verdict> Foreground::OutliveSupervisor() {
  const int status = AwaitSupervisor();
  // For any other reason to give up it has sent a frame: see ExplainThreadShortage().
  const std::string fate = status == kExitGaveUp ? "could not start a thread; raise 'ulimit -u'"
                                                 : DescribeShellStatus(status);
  if (!server_error_.empty()) return absl::UnavailableError(server_error_);
  if (launch_.access.embedded) {
    viewer_.Cancel();
    unlink(std::string(absl::StripPrefix(launch_.ticket.address, "unix:")).c_str());
    unlink((launch_.job_dir + "/ticket").c_str());
    verdict_ = LostServerVerdict(absl::StrCat("its server (pid ", supervisor_, ") ", fate));
  } else {
    v1::StopJobRequest stop;
    stop.set_reason(absl::StrCat("because its supervisor ", fate));
    Stop(stop);
    loop_.RunUntil([this] { return verdict_ || impatient_; });
    if (!verdict_) return absl::UnavailableError(absl::StrCat("the job's supervisor ", fate));
  }
  v1::Verdict verdict = *verdict_;
  FinishOutput(verdict);
  // The local agents were in its process group, and are now this process's children.
  Await(
      [this] {
        while (waitpid(-supervisor_, nullptr, 0) > 0) continue;
      },
      [this] { return impatient_; });
  return verdict;
}

void Foreground::FinishOutput(v1::Verdict& verdict) {
  const bool limited = policy_.stop_signal() != 0 || verdict.cause() == v1::Verdict::SERVER_LOST;
  const bool server_was_up = !lifeline_.broken();
  const auto server_died = [&] {
    return launch_.access.embedded && server_was_up && lifeline_.broken();
  };
  loop_.RunUntil([&] { return !showing_output_ || impatient_ || server_died(); },
                 limited ? kOutputPatience : absl::InfiniteDuration());
  if (!showing_output_) return;
  viewer_.Cancel();
  loop_.RunUntil([this] { return !showing_output_; }, kLastWordsPatience);
  verdict.add_notes(absl::StrCat("not all of the output was shown; see '", Hint("logs"), "'"));
  if (verdict.exit_code() != 0) return;
  const int signal = policy_.stop_signal();
  verdict.set_exit_code(signal == 0 ? kExitGaveUp : kExitSignalBase + signal);
}

absl::StatusOr<std::string> Foreground::ConcludeDryRun() {
  const absl::StatusOr<v1::JobStatus> job = client_.GetJob();
  if (!launch_.access.embedded) client_.Remove().IgnoreError();
  AwaitSupervisor();
  std::error_code ignored;
  if (launch_.access.embedded) std::filesystem::remove_all(launch_.job_dir, ignored);
  RETURN_IF_ERROR(job.status());
  return job->verdict().exit_code() == 0 ? FormatAllocation(*job, Style::Of(STDOUT_FILENO)) : "";
}

void Foreground::DismissSupervisor() {
  lifeline_.HangUp();
  impatient_ = false;
  loop_.RunUntil([this] { return lifeline_.broken() || impatient_; });
}

int Foreground::AwaitSupervisor() {
  DismissSupervisor();
  return ReapSupervisor();
}

int Foreground::ReapSupervisor() {
  int status = 0;
  waitpid(supervisor_, &status, lifeline_.broken() ? 0 : WNOHANG);
  for (const pid_t agent : std::exchange(leaving_agents_, {})) waitpid(agent, nullptr, 0);
  return ShellStatus(status);
}

void Foreground::Conclude(const v1::Verdict& verdict, const std::string& report) {
  // A viewer that is still blocked holds the renderer.
  const auto print = [this, verdict, report, renderer_is_free = !showing_output_] {
    if (renderer_is_free) {
      narrator_.Drain();
      renderer_.Finish();
    }
    WriteAll(STDOUT_FILENO, report).IgnoreError();
    PrintVerdict(verdict, launch_.reference);
  };
  const EventLoop::Subscription patience = loop_.After(kOutputPatience, [] {});
  Await(print, [&] { return policy_.stop_signal() != 0 && !patience.active(); });
}

}  // namespace muster
