#include "deploy/launch/exec/exec_on_hosts.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/units.h"
#include "base/work_queue.h"
#include "client/logs/renderer.h"
#include "client/signal_policy.h"
#include "deploy/launch/exec/exec_summary.h"
#include "deploy/launch/session/host_sessions.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A stopped command gets this long before SIGKILL, and its host as long again to say so.
constexpr absl::Duration kExecGrace = absl::Seconds(5);
// Logins take turns, so the hosts print the same line further apart than a job's tasks do.
constexpr absl::Duration kExecFoldWindow = absl::Seconds(5);
// After a stop signal, output that is blocked gets this long to be shown.
constexpr absl::Duration kBlockedOutputTimeout = absl::Seconds(3);
// A host is told that its output was shown only in steps of this size, which saves most commands
// the message. It must be well below what a host sends before it waits.
constexpr int64_t kShownBytesStep = 64 * kKiB;

// Its loop never blocks: a queue does the writing, and each host waits for its share of that.
class HostsCommand {
 public:
  explicit HostsCommand(ExecSettings settings)
      : settings_(std::move(settings)),
        signals_(loop_, policy_.HeededSignals(IsIgnored), [this](int signal) { OnSignal(signal); }),
        renderer_(settings_.render),
        unreported_bytes_(settings_.plan.hosts.size()),
        overdue_timers_(settings_.plan.hosts.size()) {
    outcomes_.reserve(settings_.plan.hosts.size());
    for (const PlannedHost& host : settings_.plan.hosts) outcomes_.push_back({.host = host.name});
  }

  absl::StatusOr<int> Run() {
    ASSIGN_OR_RETURN(
        sessions_,
        HostSessions::Open(loop_, settings_.plan,
                           {.on_hello = std::bind_front(&HostsCommand::OnHello, this),
                            .on_message = std::bind_front(&HostsCommand::OnMessage, this),
                            .on_end = std::bind_front(&HostsCommand::OnEnd, this),
                            .on_notice = std::bind_front(&HostsCommand::ShowNotice, this)}));
    sessions_->AwaitLogins(settings_.login_timeout);
    // A host may also hang between its login and its agent's start.
    if (CommandTimeout() != absl::InfiniteDuration()) {
      sessions_->AwaitAll([this](int host) { return outcomes_[host].asked; },
                          settings_.login_timeout + CommandTimeout());
    }
    loop_.RunUntil([this] { return finished_hosts_ == std::ssize(outcomes_); });
    writer_.Post([this, outcomes = outcomes_] {
      loop_.Post([this, status = ShowSummary(outcomes)] { output_status_ = status; });
    });
    sessions_->Close();
    loop_.RunUntil([this] { return output_status_ || stop_signal_ != 0; });
    loop_.RunUntil([this] { return output_status_.has_value(); }, kBlockedOutputTimeout);

    if (stop_signal_ != 0) return kExitSignalBase + stop_signal_;
    // The commands had ended by themselves when the reader of stdout had seen enough.
    if (!absl::IsCancelled(*output_status_)) RETURN_IF_ERROR(*output_status_);
    return std::ranges::max(outcomes_, {}, &ExecOutcome::ExitCode).ExitCode();
  }

 private:
  absl::Duration CommandTimeout() const {
    const double timeout_s = settings_.request.timeout_s();
    return timeout_s > 0 ? absl::Seconds(timeout_s) : absl::InfiniteDuration();
  }

  void OnHello(int host, LaunchRequest& request) {
    outcomes_[host].asked = true;
    *request.mutable_exec() = settings_.request;
    request.mutable_plan()->mutable_policy()->set_grace_s(absl::ToDoubleSeconds(kExecGrace));
    overdue_timers_[host] =
        loop_.After(CommandTimeout() + 2 * kExecGrace, [this, host] { OnOverdue(host); });
  }

  // The host keeps to the time-out by itself, unless it is frozen, cut off or stuck on a mount.
  void OnOverdue(int host) {
    if (sessions_->session(host).stage() == Session::Stage::kOver) return;
    ExecReport::End& end = outcomes_[host].end.emplace();
    end.set_timed_out(true);
    end.mutable_exit()->set_detail("the host does not answer, so the command may still run");
    sessions_->session(host).Cancel();
    FinishHost(host);
  }

  void OnMessage(int host, AgentMessage message) {
    ExecReport& report = *message.mutable_exec();
    if (report.has_out()) Show(host, v1::LogChunk::STDOUT, std::move(*report.mutable_out()));
    if (report.has_err()) Show(host, v1::LogChunk::STDERR, std::move(*report.mutable_err()));
    if (!report.has_end()) return;
    outcomes_[host].end = report.end();
    sessions_->session(host).HangUp();
    FinishHost(host);
  }

  void OnEnd(int host, const Session::End& end) {
    outcomes_[host].error = end.error;
    FinishHost(host);
  }

  // It is called once for each host, when its session is over.
  void FinishHost(int host) {
    ++finished_hosts_;
    Show(host, v1::LogChunk::STDOUT, "");
    Show(host, v1::LogChunk::STDERR, "");
  }

  // No bytes end the stream.
  void Show(int host, v1::LogChunk::Stream stream, std::string bytes) {
    const int64_t size = std::ssize(bytes);
    google::protobuf::RepeatedPtrField<v1::LogChunk> chunks;
    v1::LogChunk& chunk = *chunks.Add();
    chunk.mutable_task()->set_role("host");
    chunk.mutable_task()->set_index(host);
    chunk.set_host(outcomes_[host].host);
    chunk.set_stream(stream);
    chunk.set_time(ToSeconds(absl::Now()));
    chunk.set_end(size == 0);
    chunk.set_data(std::move(bytes));
    writer_.Post([this, host, size, chunks = std::move(chunks)] {
      renderer_.Write(chunks);
      if (size > 0) loop_.Post([this, host, size] { OnShown(host, size); });
      if (absl::IsCancelled(renderer_.out_status())) loop_.Post([this] { OnStdoutClosed(); });
    });
  }

  void OnShown(int host, int64_t bytes) {
    unreported_bytes_[host] += bytes;
    if (unreported_bytes_[host] < kShownBytesStep) return;
    ExecOrder order;
    order.set_shown_bytes(unreported_bytes_[host]);
    unreported_bytes_[host] = 0;
    SendOrder(host, order);
  }

  // Nothing is stored, so the commands end as those of any pipeline do when its reader has gone.
  void OnStdoutClosed() {
    if (give_up_timer_.active() || finished_hosts_ == std::ssize(outcomes_)) return;
    stop_signal_ = SIGPIPE;
    StopHosts(SIGTERM);
  }

  void ShowNotice(const std::string& text) {
    writer_.Post([this, text] { renderer_.Say(text); });
  }

  // This runs on the writer's thread. It returns the first failure to write to stdout.
  absl::Status ShowSummary(const std::vector<ExecOutcome>& outcomes) {
    renderer_.Finish();
    absl::Status status = renderer_.out_status();
    if (status.ok() && settings_.render.format == RenderOptions::kJson) {
      status = WriteAll(STDOUT_FILENO, FormatExecJson(outcomes));
    }
    renderer_.Say(FormatExecSummary(outcomes));
    return status;
  }

  void SendOrder(int host, const ExecOrder& order) {
    Session& session = sessions_->session(host);
    if (session.stage() != Session::Stage::kRunning) return;
    LauncherMessage message;
    *message.mutable_exec() = order;
    session.Send(message);
  }

  void OnSignal(int signal) {
    using enum SignalPolicy::Action;
    const SignalPolicy::Decision decision = policy_.Decide(signal, MonotonicNow());
    if (decision.action == kIgnore) return;
    if (decision.action == kRelay) {
      ExecOrder order;
      order.set_relay_signal(decision.signal);
      for (int host = 0; host < std::ssize(outcomes_); ++host) SendOrder(host, order);
      return;
    }
    stop_signal_ = policy_.stop_signal();
    StopHosts(decision.action == kStop ? decision.signal : SIGKILL);
    if (decision.action > kKill) GiveUpHosts(Session::Stage::kRunning);
    if (signal != SIGINT || decision.action != kStop) return;
    slow_stop_timer_ = loop_.After(absl::Seconds(1), [this] {
      if (finished_hosts_ == std::ssize(outcomes_)) return;
      ShowNotice("stopping; press Ctrl-C again to kill the commands now");
    });
  }

  void StopHosts(int signal) {
    ExecOrder order;
    order.set_stop_signal(signal);
    for (int host = 0; host < std::ssize(outcomes_); ++host) SendOrder(host, order);
    GiveUpHosts(Session::Stage::kCopying);
    if (give_up_timer_.active()) return;
    give_up_timer_ = loop_.After(2 * kExecGrace, [this] { GiveUpHosts(Session::Stage::kRunning); });
  }

  // Ends the sessions that have come no further than `latest`. An agent stops its command when its
  // session ends.
  void GiveUpHosts(Session::Stage latest) {
    for (int host = 0; host < std::ssize(outcomes_); ++host) {
      if (sessions_->session(host).stage() > latest) continue;
      sessions_->session(host).Cancel();
      FinishHost(host);
    }
  }

  const ExecSettings settings_;
  EventLoop loop_;
  SignalPolicy policy_{std::map<int, int>()};
  SignalWatch signals_;
  Renderer renderer_;
  std::unique_ptr<HostSessions> sessions_;
  // These three have an entry for each host. The second counts bytes that were shown.
  std::vector<ExecOutcome> outcomes_;
  std::vector<int64_t> unreported_bytes_;
  std::vector<EventLoop::Subscription> overdue_timers_;
  int finished_hosts_ = 0;
  // The signal for which the commands were stopped, or 0.
  int stop_signal_ = 0;
  EventLoop::Subscription give_up_timer_;
  EventLoop::Subscription slow_stop_timer_;
  // This is set once the summary has been shown.
  std::optional<absl::Status> output_status_;
  WorkQueue writer_;
};

}  // namespace

absl::StatusOr<int> ExecOnHosts(ExecSettings settings) {
  SetDiagnosticsSource("exec");
  settings.render.prefix = RenderOptions::kHost;
  settings.render.fold_window = kExecFoldWindow;
  // Its writer may be blocked on a stalled terminal, so it lives until the process exits.
  static auto* const command = new HostsCommand(std::move(settings));
  return command->Run();
}

}  // namespace muster
