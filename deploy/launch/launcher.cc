#include "deploy/launch/launcher.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "client/keeper/leftovers.h"
#include "deploy/code/tree/job_tree.h"
#include "deploy/launch/agent/launched_agent.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr absl::Duration kActivityInterval = absl::Milliseconds(250);
// How long a process gets to end once it has been killed.
constexpr absl::Duration kKillTimeout = absl::Seconds(5);

bool PlanMayRestart(const Plan& plan) {
  const bool has_spares = std::ranges::any_of(plan.hosts, &PlannedHost::spare);
  return MayRestart(plan.shape(), plan.policy(), has_spares);
}

}  // namespace

Launcher::Launcher(EventLoop& loop, const Plan& plan, std::string job_id, ServerAccess access,
                   Hooks hooks)
    : loop_(loop),
      plan_(plan),
      job_id_(std::move(job_id)),
      access_(std::move(access)),
      hooks_(std::move(hooks)),
      children_(loop),
      peer_check_(
          loop, plan,
          {.send = std::bind_front(&Launcher::SendToAgent, this), .on_notice = hooks_.on_notice}),
      code_(loop, plan,
            {.send = std::bind_front(&Launcher::SendCode, this),
             .on_note = hooks_.on_note,
             .on_refusal = hooks_.on_refusal,
             .on_activity = hooks_.on_activity}) {}

void Launcher::Start() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (int rank = 0; rank < std::ssize(plan_.hosts); ++rank) {
    const absl::Status status = plan_.hosts[rank].local ? StartLocal(rank) : StartRemote(rank);
    if (status.ok()) continue;
    // A report starts gRPC, so it has to wait until all local agents are forked.
    loop_.Post(
        [=, this] { ReportFailure(rank, std::string(status.message()), /*agent_dead=*/true); });
  }
  if (!remote_.empty()) ReportActivity();
  code_.Start();
}

int Launcher::LoginOf(int node_rank) const {
  const auto agent = remote_.find(node_rank);
  return agent == remote_.end() ? 0 : agent->second.relogins.logins();
}

LaunchRequest Launcher::MakeLaunchRequest(int node_rank) const {
  LaunchRequest request;
  AgentPlan& plan = *request.mutable_plan() = plan_.MakeAgentPlan(node_rank);
  plan.set_job(job_id_);
  plan.set_ticket(FormatTicket(access_.ticket));
  plan.set_embedded_server(access_.embedded);
  plan.set_only_agent(access_.embedded && plan_.hosts.size() == 1);
  if (access_.route && !plan_.hosts[node_rank].local) *request.mutable_route() = *access_.route;
  plan.set_login(LoginOf(node_rank));
  request.set_check_peers(plan_.hosts.size() > 1 && !plan_.policy().dry_run() && plan.login() == 0);
  *request.mutable_code() = code_.PlanFor(node_rank);
  return request;
}

absl::Status Launcher::StartLocal(int node_rank) {
  LocalAgent& agent = local_[node_rank];
  const auto run = [&](int fd) { RunLocalAgent(MakeLaunchRequest(node_rank), fd); };
  const auto on_exit = [this, node_rank, &agent](int status) {
    VLOG(1) << plan_.hosts[node_rank].name << ": the local agent " << DescribeShellStatus(status);
    agent.pid = 0;
    agent.out->Drain();
    if (status > kExitSignalBase) {
      has_orphans_ = true;
      orphan_killer_->Post([job = job_id_] { ClearAfterDeadAgent(job); });
    }
    ReportFailure(node_rank, ExplainAgentExit(status, agent.error), /*agent_dead=*/true);
  };
  ASSIGN_OR_RETURN(ChildProcesses::Started child, children_.Fork(run, on_exit));
  VLOG(1) << plan_.hosts[node_rank].name << ": the local agent is pid " << child.pid;
  agent.pid = child.pid;
  agent.in.emplace(loop_, std::move(child.in));
  agent.out.emplace(loop_, std::move(child.out),
                    [this, node_rank, &agent](absl::string_view bytes) {
                      for (const std::string& payload : agent.frames.Feed(bytes)) {
                        const auto message = ParseFrame<AgentMessage>(payload);
                        if (message.has_error()) agent.error = message.error();
                        if (message.has_notice()) hooks_.on_notice(message.notice());
                        if (message.has_code()) code_.OnMessage(node_rank, message.code());
                      }
                    });
  return absl::OkStatus();
}

absl::Status Launcher::StartRemote(int node_rank) {
  if (context_ == nullptr) {
    ASSIGN_OR_RETURN(OwnBinary binary, DescribeOwnBinary());
    context_.reset(new SessionContext{loop_, children_, plan_.launch, std::move(binary)});
    context_->job_id = job_id_;
    children_.RaiseFileLimit(plan_.hosts.size());
  }
  remote_[node_rank].session.emplace(
      *context_, plan_.hosts[node_rank],
      Session::Hooks{.on_message = std::bind_front(&Launcher::OnRemoteMessage, this, node_rank),
                     .on_end = std::bind_front(&Launcher::OnRemoteEnd, this, node_rank)});
  return absl::OkStatus();
}

void Launcher::OnRemoteMessage(int node_rank, AgentMessage message) {
  RemoteAgent& agent = remote_.at(node_rank);
  if (message.has_hello() && !agent.relogins.MayStartAgent(MonotonicNow())) {
    agent.session->HangUp();
  } else if (message.has_hello()) {
    LauncherMessage answer;
    *answer.mutable_launch() = MakeLaunchRequest(node_rank);
    agent.session->Send(answer);
  } else if (message.has_notice()) {
    hooks_.on_notice(message.notice());
  } else if (message.has_code()) {
    code_.OnMessage(node_rank, message.code());
  } else if (message.has_peer_check()) {
    peer_check_.OnMessage(node_rank, message.peer_check());
  } else if (message.has_needs_tunnel()) {
    StartTunnel(node_rank);
  } else if (message.has_tunnel() && agent.tunnel) {
    agent.tunnel->Receive(std::move(*message.mutable_tunnel()));
  }
}

void Launcher::SendToAgent(int node_rank, const LauncherMessage& message) {
  if (const auto local = local_.find(node_rank); local != local_.end() && local->second.pid != 0) {
    local->second.in->Send(EncodeFrame(message.SerializeAsString()));
  }
  if (const auto remote = remote_.find(node_rank); remote != remote_.end()) {
    Session& session = *remote->second.session;
    if (session.stage() == Session::Stage::kRunning) session.Send(message);
  }
}

void Launcher::SendCode(int node_rank, CodeMessage step) {
  LauncherMessage message;
  *message.mutable_code() = std::move(step);
  SendToAgent(node_rank, message);
}

void Launcher::StartTunnel(int node_rank) {
  RemoteAgent& agent = remote_.at(node_rank);
  const std::string& name = plan_.hosts[node_rank].name;
  VLOG(1) << name << ": opening a tunnel to " << access_.tunnel_target;
  const auto send = [&agent](TunnelMessage step) {
    LauncherMessage message;
    *message.mutable_tunnel() = std::move(step);
    agent.session->Send(message);
  };
  agent.tunnel.emplace(loop_, send, access_.tunnel_target);
  if (tunnel_announced_) return;
  tunnel_announced_ = true;
  hooks_.on_notice(absl::StrCat(name,
                                " cannot reach the server, so it goes through a tunnel in its "
                                "remote shell, which must stay up"));
}

void Launcher::OnRemoteEnd(int node_rank, const Session::End& end) {
  RemoteAgent& agent = remote_.at(node_rank);
  // An agent that has lost its tunnel can never reach the server again. But its tasks may still
  // run, so a job that may restart has to wait for the server's own timeout.
  const bool cut_off = agent.tunnel && !PlanMayRestart(plan_);
  agent.tunnel.reset();
  if (end.stage < Session::Stage::kRunning) agent.relogins.LoginFailed(end.error);
  if (end.error.empty()) agent.relogins.AgentLeft();
  agent.out_of_reach = !end.agent_gone;
  ReportFailure(node_rank, end.error, end.agent_gone || cut_off);
}

void Launcher::ReportFailure(int node_rank, const std::string& error, bool agent_dead) {
  if (error.empty() || finishing_) return;
  VLOG(1) << plan_.hosts[node_rank].name << ": reporting that the agent "
          << (agent_dead ? "is dead: " : "may still run: ") << error;
  code_.OnHostFailed(node_rank);
  v1::ReportHostRequest report;
  report.set_node_rank(node_rank);
  report.set_error(Printable(error));
  report.set_agent_dead(agent_dead);
  report.set_login(LoginOf(node_rank));
  hooks_.on_failure(std::move(report));
}

void Launcher::ReportActivity() {
  const auto count = [&](Session::Stage stage) {
    return std::ranges::count(remote_, stage,
                              [](auto& agent) { return agent.second.session->stage(); });
  };
  const int64_t connecting = count(Session::Stage::kConnecting);
  const int64_t copying = count(Session::Stage::kCopying);
  if (connecting + copying == 0) {
    hooks_.on_activity(code_.Activity());
    context_->binary_bytes.reset();
    return;
  }
  hooks_.on_activity(copying > 0 ? absl::StrCat("copying muster to ", Plural(copying, "host"))
                                 : absl::StrCat("connecting to ", Plural(connecting, "host")));
  activity_timer_ = loop_.After(kActivityInterval, [this] { ReportActivity(); });
}

bool Launcher::MayTakeHostsBack() const {
  return !remote_.empty() && !plan_.policy().dry_run() && PlanMayRestart(plan_);
}

void Launcher::HostIsLost(int node_rank, int login) {
  const auto found = remote_.find(node_rank);
  if (finishing_ || found == remote_.end()) return;
  RemoteAgent& agent = found->second;
  Session& session = *agent.session;
  // A newer agent is on its way to the server, and its session ends if it does not get there.
  const bool newer = login != agent.relogins.logins() && session.stage() != Session::Stage::kOver;
  if (newer && session.stage() != Session::Stage::kConnecting) return;
  if (!agent.relogins.IsDue(MonotonicNow(), /*login_under_way=*/newer)) return;
  // A session can outlast its host. Its process must have been reaped before it is replaced.
  if (newer) agent.relogins.LoginFailed("");
  agent.tunnel.reset();
  session.Cancel();
  if (!session.gone()) return;
  agent.relogins.NoteLogin(MonotonicNow());
  VLOG(1) << plan_.hosts[node_rank].name << ": trying to take the host back";
  LOG_IF_ERROR(StartRemote(node_rank));
  ReportActivity();
}

void Launcher::KillHost(int node_rank) {
  if (const auto agent = remote_.find(node_rank); agent != remote_.end()) {
    agent->second.session->Cancel();
  }
  if (const auto agent = local_.find(node_rank); agent != local_.end() && agent->second.pid != 0) {
    VLOG(1) << "killing the local agent, pid " << agent->second.pid;
    kill(agent->second.pid, SIGKILL);
  }
}

bool Launcher::AllGone() const {
  return std::ranges::all_of(local_, [](const auto& agent) { return agent.second.pid == 0; }) &&
         std::ranges::all_of(remote_,
                             [](const auto& agent) { return agent.second.session->gone(); });
}

void Launcher::StopLaunching() {
  finishing_ = true;
  code_.Cancel();
  for (auto& [rank, agent] : remote_) {
    if (agent.session->stage() < Session::Stage::kRunning) agent.session->Cancel();
  }
}

std::vector<std::string> Launcher::StopAgents(const v1::StopJobRequest& request) {
  StopLaunching();
  LauncherMessage message;
  *message.mutable_stop() = request;
  for (const auto& [rank, agent] : local_) SendToAgent(rank, message);
  std::vector<std::string> untold;
  for (const auto& [rank, agent] : remote_) {
    SendToAgent(rank, message);
    if (agent.out_of_reach) untold.push_back(plan_.hosts[rank].name);
  }
  return untold;
}

void Launcher::Finish(absl::Duration timeout) {
  StopLaunching();
  if (plan_.code.has_snapshot()) timeout += kMoveOutputsTimeout;
  if (!loop_.RunUntil([this] { return AllGone(); }, timeout)) {
    LOG(WARNING) << "some agents have not exited after " << timeout;
    for (int rank = 0; rank < std::ssize(plan_.hosts); ++rank) KillHost(rank);
    loop_.RunUntil([this] { return AllGone(); }, kKillTimeout);
  }
  if (has_orphans_) {
    VLOG(1) << "waiting for the keepers of an agent that was killed";
    const absl::Duration grace = absl::Seconds(WithDefaults(plan_.policy()).grace_s());
    loop_.RunUntil([] { return !ChildProcesses::AnyLeft(); }, grace + kKillTimeout);
  }
  code_.Finish();
}

}  // namespace muster
