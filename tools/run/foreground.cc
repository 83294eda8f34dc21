#include "tools/run/foreground.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/units.h"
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
  v1::Verdict verdict;
  verdict.set_result(v1::Verdict::FAILED);
  verdict.set_cause(v1::Verdict::SERVER_LOST);
  verdict.set_exit_code(kExitGaveUp);
  verdict.set_summary(std::string(summary));
  return verdict;
}

v1::StopJobRequest StopBecause(absl::string_view reason) {
  v1::StopJobRequest request;
  request.set_reason(absl::StrCat("because ", reason));
  return request;
}

}  // namespace

Foreground::Foreground(const Launch& launch, SignalPolicy policy, pid_t supervisor, Pipe lifeline)
    : launch_(launch),
      supervisor_(supervisor),
      policy_(std::move(policy)),
      signals_(loop_, policy_.Taken(), [this](int signal) { OnSignal(signal); }),
      lifeline_(loop_, std::move(lifeline), std::bind_front(&Foreground::OnSupervisorFrame, this)),
      renderer_(launch.request.render),
      narrator_(loop_, renderer_),
      client_(launch.Connect()),
      viewer_(*client_.connection(), renderer_, launch.request.logs,
              {.first_patience = launch.ReconnectWindow(),
               .patience = launch.ReconnectWindow(),
               .stop_with_stdout = true}) {}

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
  if (!verdict_ && impatient_) return kExitSignalBase + policy_.stop_signal();

  v1::Verdict verdict;
  std::string report;
  if (verdict_ && !(lifeline_.broken() && verdict_->cause() == v1::Verdict::SERVER_LOST)) {
    verdict = *verdict_;
    lifeline_.Send(FrameKind::kEnded, absl::StrCat(verdict.cause()));
    FinishOutput(verdict);
    if (dry_run) {
      ASSIGN_OR_RETURN(report, ConcludeDryRun());
    } else {
      AwaitSupervisor();
    }
  } else {
    ASSIGN_OR_RETURN(verdict, OutliveSupervisor());
  }
  Conclude(verdict, report);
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
}

void Foreground::OnSignal(int signal) {
  const SignalPolicy::Reaction reaction = policy_.React(signal);
  if (reaction.relay != 0) {
    calls_.Post([this, relay = reaction.relay] {
      const absl::Status status =
          Annotate(client_.Signal(relay), SignalName(relay) + " was not sent");
      if (!status.ok())
        loop_.Post([this, status] { narrator_.Say(std::string(status.message())); });
    });
  } else if (reaction.give_up || verdict_) {
    impatient_ = true;
  } else if (reaction.stop) {
    Stop(*reaction.stop);
    if (signal != SIGINT) return;
    if (reaction.stop->force() == v1::StopJobRequest::GRACEFUL) {
      narrator_.Say(absl::StrCat("stopping; the tasks have ", HumanDuration(launch_.Grace()),
                                 ", or press Ctrl-C again to kill them"));
    } else if (reaction.stop->force() == v1::StopJobRequest::KILL) {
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
    const absl::Status status = viewer_.Run();
    loop_.Post([this, status] { OnOutputEnd(status); });
  }).detach();
}

void Foreground::OnOutputEnd(const absl::Status& status) {
  showing_output_ = false;
  if (status.ok() || lifeline_.broken() || impatient_) return;
  if (absl::IsCancelled(status)) {
    // As any program in a pipeline ends when its reader has.
    if (!verdict_) Stop(StopBecause("its output was closed"));
    return;
  }
  narrator_.Say(absl::StrCat("no more output is shown (", status.message(), "); `muster logs ",
                             launch_.job.id(), "` has what was stored"));
}

int Foreground::Detach() {
  lifeline_.Send(FrameKind::kReleased);
  narrator_.Drain();
  renderer_.Finish();
  return WriteAll(STDOUT_FILENO, launch_.job.id() + "\n").ok() ? 0 : kExitGaveUp;
}

absl::StatusOr<v1::Verdict> Foreground::OutliveSupervisor() {
  const std::string fate = DescribeShellStatus(AwaitSupervisor());
  if (!server_error_.empty()) return absl::UnavailableError(server_error_);
  if (launch_.access.embedded) {
    viewer_.Cancel();
    unlink(std::string(absl::StripPrefix(launch_.ticket.address, "unix:")).c_str());
    unlink((launch_.job_dir + "/ticket").c_str());
    verdict_ = LostServerVerdict(absl::StrCat("its server (pid ", supervisor_, ") ", fate));
  } else {
    Stop(StopBecause(absl::StrCat("its supervisor ", fate)));
    if (!loop_.RunUntil([this] { return verdict_ || impatient_; }) || !verdict_) {
      return absl::UnavailableError(absl::StrCat("the job's supervisor ", fate));
    }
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
  impatient_ = true;
  viewer_.Cancel();
  loop_.RunUntil([this] { return !showing_output_; }, kLastWordsPatience);
  verdict.add_notes("not all of the output was shown here");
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

int Foreground::AwaitSupervisor() {
  lifeline_.HangUp();
  loop_.RunUntil([this] { return lifeline_.broken(); });
  int status = 0;
  waitpid(supervisor_, &status, 0);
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
