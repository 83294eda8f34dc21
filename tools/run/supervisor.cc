#include "tools/run/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/signals.h"
#include "base/work_queue.h"
#include "deploy/launch/launcher.h"
#include "proto/limits.h"
#include "tools/run/lifeline.h"

namespace muster {
namespace {

void LeaveCaller() {
  setsid();
  prctl(PR_SET_NAME, "muster-run");
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  if (std::getenv("MUSTER_DEBUG") == nullptr) dup2(null.get(), STDERR_FILENO);
}

// Ours all close on exec, and the caller's cannot.
void CloseCallersDescriptors() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    int fd = 0;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &fd) || fd <= STDERR_FILENO) continue;
    if (fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

class RunSupervisor {
 public:
  RunSupervisor(Launch& launch, Pipe lifeline)
      : launch_(launch),
        lifeline_(loop_, std::move(lifeline), std::bind_front(&RunSupervisor::OnFrame, this)),
        launcher_(
            loop_, launch.request.plan, launch.job.id(), launch.access,
            {.on_failure = std::bind_front(&RunSupervisor::ReportHost, this),
             .on_notice = std::bind_front(&Lifeline::Send, &lifeline_, FrameKind::kNotice),
             .on_activity = std::bind_front(&Lifeline::Send, &lifeline_, FrameKind::kActivity)}) {}

  int Run() {
    if (launch_.server == nullptr) {
      loop_.RunUntil([this] { return created_ || lifeline_.broken(); });
      if (!created_) return 0;
    }
    launcher_.Start();
    CloseCallersDescriptors();
    signals_.emplace(loop_, std::vector{SIGTERM, SIGINT, SIGHUP},
                     [this](int signal) { Stop(signal, absl::StrCat("by ", SignalName(signal))); });
    // The first logins take longer than the server's start, so they go first.
    loop_.RunDue();
    if (const absl::Status status = StartServer(); !status.ok()) {
      lifeline_.Send(FrameKind::kError, status.message());
      launcher_.Finish(absl::ZeroDuration());
      launch_.server->Shutdown(absl::ZeroDuration());
      return kExitGaveUp;
    }
    lifeline_.Send(FrameKind::kCreated);
    loop_.RunUntil([this] { return cause_ || lifeline_.broken(); });
    if (!cause_) GoOnAlone();
    AwaitAgents();
    loop_.RunUntil([this] { return lifeline_.broken(); });
    if (launch_.server != nullptr) launch_.server->Shutdown();
    // Each exit takes the kernel a while, so that of the agent, this one and `run`'s last words
    // overlap.
    for (const pid_t agent : launcher_.Leaving())
      lifeline_.Send(FrameKind::kLeaving, absl::StrCat(agent));
    lifeline_.HangUp();
    return 0;
  }

 private:
  absl::Status StartServer() {
    if (launch_.server == nullptr) return absl::OkStatus();
    return launch_.server->Start([this](const std::string& warning) {
      loop_.Post([this, warning] { lifeline_.Send(FrameKind::kNotice, warning); });
    });
  }

  void OnFrame(FrameKind kind, const std::string& payload) {
    created_ |= kind == FrameKind::kCreated;
    released_ |= kind == FrameKind::kReleased;
    if (int cause = 0; kind == FrameKind::kEnded && absl::SimpleAtoi(payload, &cause)) {
      cause_ = static_cast<v1::Verdict::Cause>(cause);
    }
  }

  void GoOnAlone() {
    if (!released_) Stop(SIGTERM, "because its launcher died");
    std::thread([this, client = client()] {
      const absl::StatusOr<v1::JobStatus> job = client.AwaitEnd();
      const auto cause = job.ok() ? job->verdict().cause() : v1::Verdict::SERVER_LOST;
      loop_.Post([this, cause] { cause_ = cause; });
    }).detach();
    loop_.RunUntil([this] { return cause_.has_value(); });
  }

  // Agents leave as soon as they hear the verdict, but a lost one never will.
  void AwaitAgents() {
    const EventLoop::Subscription inquiry = loop_.After(absl::Milliseconds(250), [this] {
      calls_.Post([this, client = client()] {
        loop_.Post([this, job = client.GetJob().value_or(v1::JobStatus())] {
          for (int rank = 0; rank < job.hosts_size(); ++rank) {
            if (job.hosts(rank).state() == v1::HostStatus::LOST) launcher_.GiveUpOn(rank);
          }
        });
      });
    });
    const bool still_stopping = cause_ == v1::Verdict::SERVER_LOST;
    launcher_.Finish(absl::Seconds(10) + (still_stopping ? launch_.Grace() : absl::ZeroDuration()));
  }

  void Stop(int signal, const std::string& reason) {
    v1::StopJobRequest request;
    request.set_signal(signal);
    request.set_reason(reason);
    calls_.Post([request, client = client()] { client.Stop(request).IgnoreError(); });
  }

  void ReportHost(v1::ReportHostRequest report) {
    calls_.Post([report = std::move(report), client = client()] {
      client.ReportHost(report).IgnoreError();
    });
  }

  // A job that goes well needs no call from here.
  const Client& client() {
    if (!client_) client_ = launch_.Connect();
    return *client_;
  }

  Launch& launch_;
  EventLoop loop_;
  Lifeline lifeline_;
  std::optional<SignalWatch> signals_;
  Launcher launcher_;
  WorkQueue calls_;
  std::optional<Client> client_;
  bool created_ = false;
  bool released_ = false;
  // Set once the job has ended.
  std::optional<v1::Verdict::Cause> cause_;
};

}  // namespace

void Supervise(Launch& launch, Pipe lifeline) {
  LeaveCaller();
  RunSupervisor supervisor(launch, std::move(lifeline));
  _exit(supervisor.Run());
}

}  // namespace muster
