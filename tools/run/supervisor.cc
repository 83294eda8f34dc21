#include "tools/run/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/work_queue.h"
#include "client/own_verdict.h"
#include "deploy/launch/launcher.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "service/rpc/state_watch.h"
#include "tools/record/record_writer.h"
#include "tools/run/job_stopper.h"
#include "tools/run/message_pipe.h"
#include "tools/run/outputs_lock.h"
#include "tools/run/supervisor.pb.h"

namespace muster {
namespace {

// So many work queues are first needed while tasks run.
constexpr int kLateSupervisorThreads = 4;
constexpr int kLooksPerHeartbeatTimeout = 3;

// Returns the latest agent of each node rank, if it is lost, or has left and fallen silent.
std::vector<v1::HostStatus> LostHosts(const v1::JobStatus& job) {
  std::map<int, const v1::HostStatus*> latest;
  for (int i = 0; i < job.hosts_size(); ++i) {
    // A server of 0.1.0 gives no node rank, but lists the launcher's hosts first.
    latest[job.hosts(i).has_node_rank() ? job.hosts(i).node_rank() : i] = &job.hosts(i);
  }
  std::vector<v1::HostStatus> lost;
  for (const auto& [rank, host] : latest) {
    if (host->state() == v1::HostStatus::LOST ||
        (host->state() == v1::HostStatus::LEFT && !host->error().empty())) {
      lost.emplace_back(*host).set_node_rank(rank);
    }
  }
  return lost;
}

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
  RunSupervisor(RunSetup& setup, Pipe pipe, const OnEnd* on_end)
      : setup_(setup),
        on_end_(on_end),
        pipe_(loop_, std::move(pipe), std::bind_front(&RunSupervisor::OnMessage, this)),
        launcher_(loop_, setup.request.plan, setup.job.id(), setup.access,
                  {.on_failure = std::bind_front(&RunSupervisor::ReportHost, this),
                   .on_notice = std::bind_front(&RunSupervisor::SendNotice, this),
                   .on_activity = std::bind_front(&RunSupervisor::SendActivity, this),
                   .on_note = std::bind_front(&RunSupervisor::Note, this),
                   .on_refusal = std::bind_front(&RunSupervisor::Refuse, this)}),
        stopper_(loop_, std::bind_front(&RunSupervisor::StopAgents, this)) {}

  int Run() {
    if (setup_.server == nullptr) {
      loop_.RunUntil([this] { return job_created_ || pipe_.peer_gone(); });
      if (!job_created_) return 0;
    }
    if (setup_.request.plan.launch.sync) outputs_lock_ = TakeOutputsLock(setup_.job.id());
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
      LOG_IF_ERROR(RunFileWork({.path = setup_.job_dir, .timeout = kHungAfter}, [this] {
        setup_.server->Shutdown(absl::ZeroDuration());
        return absl::OkStatus();
      }));
      return kExitGaveUp;
    }
    if (launcher_.MayTakeHostsBack()) WatchForLostHosts();
    ReserveThreads(kLateSupervisorThreads);
    loop_.RunUntil([this] {
      ReportIfAgentsStopped();
      // A foreground process that is suspended does not tell of the job's end.
      if (outputs_lock_.valid() && launcher_.AllGone()) outputs_lock_.Reset();
      return cause_ || pipe_.peer_gone();
    });
    if (!cause_) AwaitEndAlone();
    VLOG(1) << "the job has ended; waiting for the agents to exit";
    AwaitAgents();
    record_.Finish();
    outputs_lock_.Reset();
    // The foreground process may still be reading output from the server.
    loop_.RunUntil([this] { return pipe_.peer_gone(); });
    if (state_watch_ && !state_watch_->ShutDownServer(kLongestStateHang)) {
      LOG(WARNING) << "the job's end is not stored in " << setup_.job_dir;
    }
    VLOG(1) << "exiting";
    return 0;
  }

 private:
  absl::Status StartServer() {
    if (setup_.server == nullptr) {
      // gRPC starts its threads now, before a task can use up the limit on them.
      client();
      return absl::OkStatus();
    }
    VLOG(1) << "starting the embedded server";
    RETURN_IF_ERROR(setup_.server->Start([this](const std::string& warning) {
      loop_.Post([this, warning] { SendNotice(warning); });
    }));
    state_watch_.emplace(loop_, *setup_.server, std::bind_front(&RunSupervisor::OnStateHang, this));
    return absl::OkStatus();
  }

  void OnStateHang(absl::Duration silence) {
    stopper_.SetStateDirectoryHung(silence > absl::ZeroDuration());
    SupervisorMessage message;
    message.set_state_hung_s(absl::ToDoubleSeconds(silence));
    pipe_.Send(message);
  }

  void StopAgents(const v1::StopJobRequest& request) {
    const std::vector<std::string> untold = launcher_.StopAgents(request);
    agents_told_ = true;
    report_when_stopped_.emplace().mutable_agents_stopped()->mutable_untold_hosts()->Add(
        untold.begin(), untold.end());
  }

  void ReportIfAgentsStopped() {
    if (!report_when_stopped_ || !launcher_.AllGone()) return;
    pipe_.Send(*report_when_stopped_);
    report_when_stopped_.reset();
  }

  void OnMessage(const ForegroundMessage& message) {
    job_created_ |= message.has_job_created();
    detached_ |= message.has_detach();
    if (message.has_job_ended()) cause_ = message.job_ended();
    if (message.has_stop_agents()) StopAgents(message.stop_agents());
  }

  void SendNotice(const std::string& text) {
    SupervisorMessage message;
    message.set_notice(text);
    pipe_.Send(message);
  }

  void Note(const std::string& text) {
    SendNotice(text);
    record_.AddNote(text);
  }

  void Refuse(const std::string& why) {
    SupervisorMessage message;
    message.set_refusal(why);
    pipe_.Send(message);
    Stop(SIGTERM, "because " + why);
  }

  // Repeats are left out, since they would pile up while the foreground process is suspended.
  void SendActivity(const std::string& text) {
    if (text == activity_) return;
    activity_ = text;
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
      const v1::Verdict verdict =
          job.ok() ? job->verdict()
                   : OwnVerdict(v1::Verdict::SERVER_LOST, kExitGaveUp, job.status().message());
      if (on_end_ != nullptr) on_end_->SendVerdict(verdict);
      loop_.Post([this, cause = verdict.cause()] { cause_ = cause; });
    });
    loop_.RunUntil([this] { return cause_ || (agents_told_ && launcher_.AllGone()); });
  }

  void AwaitAgents() {
    // Agents exit as soon as they hear the verdict, but one that is lost never will.
    const EventLoop::Subscription timer =
        loop_.After(absl::Milliseconds(250), [this] { KillLostHosts(); });
    const bool still_stopping = cause_ == v1::Verdict::SERVER_LOST;
    launcher_.Finish(absl::Seconds(10) + (still_stopping ? setup_.Grace() : absl::ZeroDuration()));
  }

  void KillLostHosts() {
    ListLostHosts(calls_, [this](const std::vector<v1::HostStatus>& lost) {
      for (const v1::HostStatus& host : lost) {
        if (host.state() == v1::HostStatus::LOST) launcher_.KillHost(host.node_rank());
      }
    });
  }

  // Only the server knows whether an agent is lost, which may be long before or after its remote
  // shell ends.
  void WatchForLostHosts() {
    const double timeout_s = WithDefaults(setup_.request.plan.policy()).heartbeat_timeout_s();
    lost_hosts_timer_ = loop_.After(absl::Seconds(timeout_s) / kLooksPerHeartbeatTimeout, [this] {
      if (cause_) return;
      ListLostHosts(lost_hosts_watcher_, [this](const std::vector<v1::HostStatus>& lost) {
        for (const v1::HostStatus& host : lost) {
          launcher_.HostIsLost(host.node_rank(), host.login());
        }
        WatchForLostHosts();
      });
    });
  }

  // Calls `then` from the loop, with no hosts if the server does not answer.
  void ListLostHosts(WorkQueue& queue,
                     std::function<void(const std::vector<v1::HostStatus>&)> then) {
    queue.Post([this, then = std::move(then), client = client()] {
      const absl::StatusOr<v1::JobStatus> job = client.GetJob();
      VLOG_IF(1, !job.ok()) << "cannot ask which hosts are lost: " << job.status();
      const std::vector<v1::HostStatus> lost = LostHosts(job.value_or(v1::JobStatus()));
      loop_.Post([then, lost] { then(lost); });
    });
  }

  void Stop(int signal, const std::string& reason) {
    VLOG(1) << "stopping the job with " << SignalName(signal) << ", " << reason;
    v1::StopJobRequest request;
    request.set_signal(signal);
    request.set_reason(reason);
    stopper_.Stop(client(), request);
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
  const OnEnd* const on_end_;
  Fd outputs_lock_;
  EventLoop loop_;
  MessagePipe<ForegroundMessage, SupervisorMessage> pipe_;
  std::optional<SignalWatch> signals_;
  Launcher launcher_;
  JobStopper stopper_;
  std::optional<StateWatch> state_watch_;
  std::optional<Client> client_;
  RecordWriter record_{setup_.request.state_dir, [this](const std::string& text) {
                         loop_.Post([this, text] { SendNotice(text); });
                       }};
  WorkQueue calls_;
  WorkQueue job_watcher_;
  WorkQueue lost_hosts_watcher_;
  EventLoop::Subscription lost_hosts_timer_;
  std::string activity_;
  bool job_created_ = false;
  bool detached_ = false;
  // The agents were told to stop without the server.
  bool agents_told_ = false;
  std::optional<SupervisorMessage> report_when_stopped_;
  // This is set once the job has ended.
  std::optional<v1::Verdict::Cause> cause_;
};

}  // namespace

void Supervise(RunSetup& setup, Pipe pipe, Fd diagnostics, const OnEnd* on_end) {
  LeaveCallersSession(std::move(diagnostics));
  RunSupervisor supervisor(setup, std::move(pipe), on_end);
  _exit(supervisor.Run());
}

}  // namespace muster
