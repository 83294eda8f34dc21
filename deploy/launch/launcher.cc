#include "deploy/launch/launcher.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/launch/launched_agent.h"
#include "deploy/launch/launcher_link.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr absl::Duration kActivityInterval = absl::Milliseconds(250);
// For a process to go once it has been killed.
constexpr absl::Duration kDyingTime = absl::Seconds(5);

bool MayRestart(const Plan& plan) {
  return plan.policy().max_restarts() > 0 || plan.shape().min_nodes() != plan.shape().max_nodes() ||
         std::ranges::any_of(plan.hosts, &PlannedHost::spare);
}

}  // namespace

Launcher::Launcher(EventLoop& loop, const Plan& plan, std::string job_id, ServerAccess access,
                   Hooks hooks)
    : loop_(loop),
      plan_(plan),
      job_id_(std::move(job_id)),
      access_(std::move(access)),
      hooks_(std::move(hooks)),
      children_(loop) {}

void Launcher::Start() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (int rank = 0; rank < std::ssize(plan_.hosts); ++rank) {
    const absl::Status status = plan_.hosts[rank].local ? StartLocal(rank) : StartRemote(rank);
    if (status.ok()) continue;
    // Later, because a report starts gRPC.
    loop_.Post([=, this] { Report(rank, std::string(status.message()), /*agent_dead=*/true); });
  }
  if (!remote_.empty()) ReportActivity();
}

Orders Launcher::MakeOrders(int node_rank) const {
  Orders orders;
  AgentPlan& plan = *orders.mutable_plan() = plan_.MakeAgentPlan(node_rank);
  plan.set_job(job_id_);
  plan.set_ticket(FormatTicket(access_.ticket));
  plan.set_embedded_server(access_.embedded);
  if (access_.route && !plan_.hosts[node_rank].local) *orders.mutable_route() = *access_.route;
  return orders;
}

absl::Status Launcher::StartLocal(int node_rank) {
  LocalAgent& agent = local_[node_rank];
  const auto run = [&](int fd) {
    // The agent's threads use it until the process ends.
    static LauncherLink link(-1, fd);
    const int status = RunLaunchedAgent(MakeOrders(node_rank), link);
    if (status == 0) link.Send(FrameKind::kLeaving);
    return status;
  };
  const auto on_exit = [this, node_rank, &agent](int status) {
    agent.pid = 0;
    agent.out->Drain();
    has_orphans_ |= status > kExitSignalBase;
    Report(node_rank, ExplainAgentExit(status, agent.error), /*agent_dead=*/true);
  };
  ASSIGN_OR_RETURN(Children::Started child, children_.Fork(run, on_exit));
  agent.pid = child.pid;
  agent.out.emplace(loop_, std::move(child.out), [this, &agent](absl::string_view bytes) {
    agent.frames.Feed(bytes, [&](FrameKind kind, const std::string& text) {
      if (kind == FrameKind::kError) agent.error = text;
      if (kind == FrameKind::kLeaving) agent.leaving = true;
      if (kind == FrameKind::kNotice) hooks_.on_notice(text);
    });
  });
  return absl::OkStatus();
}

absl::Status Launcher::StartRemote(int node_rank) {
  if (spawner_ == nullptr) {
    ASSIGN_OR_RETURN(OwnBinary binary, DescribeOwnBinary());
    spawner_.reset(new Spawner{loop_, children_, plan_.launch, std::move(binary)});
    children_.MakeRoom(plan_.hosts.size());
  }
  remote_[node_rank].session.emplace(
      *spawner_, plan_.hosts[node_rank],
      Session::Hooks{.on_frame = std::bind_front(&Launcher::OnRemoteFrame, this, node_rank),
                     .on_end = std::bind_front(&Launcher::OnRemoteEnd, this, node_rank)});
  return absl::OkStatus();
}

void Launcher::OnRemoteFrame(int node_rank, FrameKind kind, const std::string& payload) {
  RemoteAgent& agent = remote_.at(node_rank);
  if (kind == FrameKind::kHello) {
    agent.session->Send(FrameKind::kOrders, MakeOrders(node_rank).SerializeAsString());
  } else if (kind == FrameKind::kNotice) {
    hooks_.on_notice(payload);
  } else if (kind == FrameKind::kTunnelled) {
    agent.tunnel.emplace(loop_, std::bind_front(&Session::Send, &*agent.session),
                         access_.ticket.address);
    if (std::exchange(told_of_tunnel_, true)) return;
    hooks_.on_notice(absl::StrCat(plan_.hosts[node_rank].name,
                                  " cannot reach the server, so it goes through a tunnel in its "
                                  "remote shell, which must stay up"));
  } else if (agent.tunnel) {
    agent.tunnel->Receive(kind, payload);
  }
}

void Launcher::OnRemoteEnd(int node_rank, const Session::End& end) {
  RemoteAgent& agent = remote_.at(node_rank);
  // An agent that has lost its tunnel is as good as dead. But it may not know that
  // yet, so another attempt has to wait for the server's own time-out.
  const bool cut_off = agent.tunnel.has_value() && !MayRestart(plan_);
  agent.tunnel.reset();
  Report(node_rank, end.error, end.agent_gone || cut_off);
}

void Launcher::Report(int node_rank, const std::string& error, bool agent_dead) {
  if (error.empty() || winding_down_) return;
  v1::ReportHostRequest report;
  report.set_node_rank(node_rank);
  report.set_error(Printable(error));
  report.set_agent_dead(agent_dead);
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
    hooks_.on_activity("");
    spawner_->binary_bytes.reset();
    return;
  }
  hooks_.on_activity(copying > 0 ? absl::StrCat("copying muster to ", Plural(copying, "host"))
                                 : absl::StrCat("connecting to ", Plural(connecting, "host")));
  activity_timer_ = loop_.After(kActivityInterval, [this] { ReportActivity(); });
}

void Launcher::GiveUpOn(int node_rank) {
  if (const auto agent = remote_.find(node_rank); agent != remote_.end()) {
    agent->second.session->Cancel();
  }
  if (const auto agent = local_.find(node_rank); agent != local_.end() && agent->second.pid != 0) {
    kill(agent->second.pid, SIGKILL);
  }
}

bool Launcher::AllGone() const {
  return std::ranges::all_of(
             local_,
             [](const auto& agent) { return agent.second.pid == 0 || agent.second.leaving; }) &&
         std::ranges::all_of(remote_,
                             [](const auto& agent) { return agent.second.session->gone(); });
}

std::vector<pid_t> Launcher::Leaving() const {
  std::vector<pid_t> pids;
  for (const auto& [rank, agent] : local_) {
    if (agent.pid != 0 && agent.leaving) pids.push_back(agent.pid);
  }
  return pids;
}

void Launcher::Finish(absl::Duration patience) {
  winding_down_ = true;
  for (auto& [rank, agent] : remote_) {
    if (agent.session->stage() < Session::Stage::kRunning) agent.session->Cancel();
  }
  if (!loop_.RunUntil([this] { return AllGone(); }, patience)) {
    for (int rank = 0; rank < std::ssize(plan_.hosts); ++rank) GiveUpOn(rank);
    loop_.RunUntil([this] { return AllGone(); }, kDyingTime);
  }
  if (!has_orphans_) return;
  const absl::Duration grace = absl::Seconds(WithDefaults(plan_.policy()).grace_s());
  loop_.RunUntil([] { return !Children::AnyLeft(); }, grace + kDyingTime);
}

}  // namespace muster
