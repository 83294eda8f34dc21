#include "deploy/launch/session/host_sessions.h"

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kSlowHostsNoticeDelay = absl::Seconds(5);
constexpr size_t kMostSlowHostsNamed = 8;
constexpr absl::Duration kCloseTimeout = absl::Seconds(30);

}  // namespace

absl::StatusOr<std::unique_ptr<HostSessions>> HostSessions::Open(EventLoop& loop, const Plan& plan,
                                                                 Hooks hooks) {
  signal(SIGPIPE, SIG_IGN);
  RETURN_IF_ERROR(ChildProcesses::CheckFileLimit(plan.hosts.size()));
  ASSIGN_OR_RETURN(OwnBinary binary, DescribeOwnBinary());
  return std::unique_ptr<HostSessions>(
      new HostSessions(loop, plan, std::move(binary), std::move(hooks)));
}

HostSessions::HostSessions(EventLoop& loop, const Plan& plan, OwnBinary binary, Hooks hooks)
    : loop_(loop),
      plan_(plan),
      hooks_(std::move(hooks)),
      children_(loop),
      context_{loop, children_, plan.launch, std::move(binary)} {
  children_.RaiseFileLimit(plan.hosts.size());
  for (int host = 0; host < std::ssize(plan.hosts); ++host) {
    sessions_.emplace_back(
        context_, plan.hosts[host],
        Session::Hooks{.on_message = std::bind_front(&HostSessions::OnMessage, this, host),
                       .on_end = std::bind_front(hooks_.on_end, host)});
  }
}

void HostSessions::OnMessage(int host, AgentMessage message) {
  if (!message.has_hello()) {
    hooks_.on_message(host, std::move(message));
    return;
  }
  LauncherMessage answer;
  *answer.mutable_launch()->mutable_plan() = plan_.MakeAgentPlan(host);
  hooks_.on_hello(host, *answer.mutable_launch());
  sessions_[host].Send(answer);
}

void HostSessions::AwaitAll(const std::function<bool(int)>& ready, absl::Duration timeout) {
  const auto settled = [&](int host) {
    return sessions_[host].stage() == Session::Stage::kOver || ready(host);
  };
  const int count = static_cast<int>(sessions_.size());
  const EventLoop::Subscription notice = loop_.After(kSlowHostsNoticeDelay, [&] {
    std::vector<std::string> names;
    for (int host = 0; host < count; ++host) {
      if (!settled(host)) names.push_back(plan_.hosts[host].name);
    }
    if (names.empty()) return;
    hooks_.on_notice(absl::StrCat("waiting for ", ListSome(names, kMostSlowHostsNamed)));
  });
  const auto all_settled = [&] {
    for (int host = 0; host < count; ++host) {
      if (!settled(host)) return false;
    }
    return true;
  };
  loop_.RunUntil(all_settled, timeout);
  for (int host = 0; host < count; ++host) {
    if (settled(host)) continue;
    const Session::Stage stage = sessions_[host].stage();
    sessions_[host].Cancel();
    hooks_.on_end(host, {.error = absl::StrCat("no answer within ", HumanDuration(timeout),
                                               "; see where 'ssh -v' stops, and that no start-up "
                                               "file reads stdin"),
                         .stage = stage});
  }
}

void HostSessions::AwaitLogins(absl::Duration timeout) {
  AwaitAll([this](int host) { return sessions_[host].stage() != Session::Stage::kConnecting; },
           timeout + context_.logins.LongestWait(sessions_.size()));
}

void HostSessions::Close() {
  for (Session& session : sessions_) session.HangUp();
  loop_.RunUntil([this] { return std::ranges::all_of(sessions_, &Session::gone); }, kCloseTimeout);
}

}  // namespace muster
