#include "tools/run/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/work_queue.h"
#include "deploy/launch/launcher.h"
#include "proto/limits.h"
#include "tools/record/record_writer.h"
#include "tools/run/message_pipe.h"
#include "tools/run/supervisor.pb.h"

namespace muster {
namespace {

void LeaveCallersSession(Fd diagnostics) {
  setsid();
  prctl(PR_SET_NAME, "muster-run");
  SetDiagnosticsSource("supervisor");
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  dup2(diagnostics.get(), STDERR_FILENO);
}

// All of Muster's own descriptors are close-on-exec, and no inherited one can be.
void CloseCallersDescriptors() {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int fd = 0;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &fd) || fd <= STDERR_FILENO) continue;
    if (fcntl(fd, F_GETFD) == 0) close(fd);
  }
  LOG_IF(WARNING, error) << "cannot close the caller's descriptors: " << error.message();
}

// Its queues may be blocked on a lost server, so the process exits without destroying it.
class RunSupervisor {
 public:
  RunSupervisor(RunSetup& setup, Pipe pipe)
      : setup_(setup),
        pipe_(loop_, std::move(pipe), std::bind_front(&RunSupervisor::OnMessage, this)),
        launcher_(loop_, setup.request.plan, setup.job.id(), setup.access,
                  {.on_failure = std::bind_front(&RunSupervisor::ReportHost, this),
                   .on_notice = std::bind_front(&RunSupervisor::SendNotice, this),
                   .on_activity = std::bind_front(&RunSupervisor::SendActivity, this)}) {}

  int Run() {
    if (setup_.server == nullptr) {
      loop_.RunUntil([this] { return job_created_ || pipe_.peer_gone(); });
      if (!job_created_) return 0;
    }
    launcher_.Start();
    CloseCallersDescriptors();
    if (!setup_.job.policy().dry_run()) record_.Start(setup_.request.record);
    signals_.emplace(loop_, std::vector{SIGTERM, SIGINT, SIGHUP},
                     [this](int signal) { Stop(signal, absl::StrCat("by ", SignalName(signal))); });
    // The first logins take longer than the server's start, so they go first.
    loop_.RunDue();
    if (const absl::Status status = StartServer(); !status.ok()) {
      SupervisorMessage message;
      message.set_server_error(std::string(status.message()));
      pipe_.Send(message);
      launcher_.Finish(absl::ZeroDuration());
      setup_.server->Shutdown(absl::ZeroDuration());
      return kExitGaveUp;
    }
    loop_.RunUntil([this] { return cause_ || pipe_.peer_gone(); });
    if (!cause_) AwaitEndAlone();
    VLOG(1) << "the job has ended; waiting for the agents to exit";
    AwaitAgents();
    record_.Finish();
    // The foreground process may still be reading output from the server.
    loop_.RunUntil([this] { return pipe_.peer_gone(); });
    if (setup_.server != nullptr) setup_.server->Shutdown();
    VLOG(1) << "exiting";
    return 0;
  }

 private:
  absl::Status StartServer() {
    if (setup_.server == nullptr) return absl::OkStatus();
    VLOG(1) << "starting the embedded server";
    return setup_.server->Start([this](const std::string& warning) {
      loop_.Post([this, warning] { SendNotice(warning); });
    });
  }

  void OnMessage(const ForegroundMessage& message) {
    job_created_ |= message.has_job_created();
    detached_ |= message.has_detach();
    if (message.has_job_ended()) cause_ = message.job_ended();
  }

  void SendNotice(const std::string& text) {
    SupervisorMessage message;
    message.set_notice(text);
    pipe_.Send(message);
  }

  void SendActivity(const std::string& text) {
    SupervisorMessage message;
    message.set_activity(text);
    pipe_.Send(message);
  }

  // Watches the job in place of the foreground process, which has detached or died.
  void AwaitEndAlone() {
    VLOG(1) << "the foreground process has " << (detached_ ? "detached" : "died");
    if (!detached_) Stop(SIGTERM, "because its launcher died");
    job_watcher_.Post([this, client = client()] {
      const absl::StatusOr<v1::JobStatus> job = client.AwaitEnd();
      LOG_IF_ERROR(Annotate(job.status(), "cannot watch the job"));
      const auto cause = job.ok() ? job->verdict().cause() : v1::Verdict::SERVER_LOST;
      loop_.Post([this, cause] { cause_ = cause; });
    });
    loop_.RunUntil([this] { return cause_.has_value(); });
  }

  void AwaitAgents() {
    // Agents exit as soon as they hear the verdict, but one that is lost never will.
    const EventLoop::Subscription timer =
        loop_.After(absl::Milliseconds(250), [this] { KillLostHosts(); });
    const bool still_stopping = cause_ == v1::Verdict::SERVER_LOST;
    launcher_.Finish(absl::Seconds(10) + (still_stopping ? setup_.Grace() : absl::ZeroDuration()));
  }

  void KillLostHosts() {
    calls_.Post([this, client = client()] {
      const absl::StatusOr<v1::JobStatus> job = client.GetJob();
      LOG_IF_ERROR(Annotate(job.status(), "cannot ask which hosts are lost"));
      for (int rank = 0; job.ok() && rank < job->hosts_size(); ++rank) {
        if (job->hosts(rank).state() != v1::HostStatus::LOST) continue;
        loop_.Post([this, rank] { launcher_.KillHost(rank); });
      }
    });
  }

  void Stop(int signal, const std::string& reason) {
    VLOG(1) << "stopping the job with " << SignalName(signal) << ", " << reason;
    v1::StopJobRequest request;
    request.set_signal(signal);
    request.set_reason(reason);
    calls_.Post([request, client = client()] {
      LOG_IF_ERROR(Annotate(client.Stop(request).status(), "cannot stop the job"));
    });
  }

  void ReportHost(v1::ReportHostRequest report) {
    calls_.Post([report = std::move(report), client = client()] {
      LOG_IF_ERROR(Annotate(client.ReportHost(report), "cannot report a host's failure"));
    });
  }

  // Connects on first use, since a job that goes well needs no call from here.
  const Client& client() {
    if (!client_) client_ = setup_.Connect();
    return *client_;
  }

  RunSetup& setup_;
  EventLoop loop_;
  MessagePipe<ForegroundMessage, SupervisorMessage> pipe_;
  std::optional<SignalWatch> signals_;
  Launcher launcher_;
  std::optional<Client> client_;
  RecordWriter record_{setup_.request.state_dir, [this](const std::string& text) {
                         loop_.Post([this, text] { SendNotice(text); });
                       }};
  WorkQueue calls_;
  WorkQueue job_watcher_;
  bool job_created_ = false;
  bool detached_ = false;
  // This is set once the job has ended.
  std::optional<v1::Verdict::Cause> cause_;
};

}  // namespace

void Supervise(RunSetup& setup, Pipe pipe, Fd diagnostics) {
  LeaveCallersSession(std::move(diagnostics));
  RunSupervisor supervisor(setup, std::move(pipe));
  _exit(supervisor.Run());
}

}  // namespace muster
