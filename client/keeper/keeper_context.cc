#include "client/keeper/keeper_context.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/diagnostics.h"
#include "client/keeper/freezer.h"
#include "client/keeper/timeouts.h"
#include "client/keeper/traced_calls.h"

namespace muster {
namespace {

constexpr absl::Duration kRefreezeInterval = absl::Milliseconds(100);
// Programs make most of their process groups as they start, so the interval doubles from the first
// of these to the second.
constexpr absl::Duration kFirstTieInterval = absl::Milliseconds(100);
constexpr absl::Duration kLongestTieInterval = absl::Seconds(5);

}  // namespace

KeeperContext::KeeperContext(Fd socket, std::array<Fd, 2> output)
    : socket_(std::move(socket)), output_(std::move(output)), signals_({SIGCHLD, SIGTERM}) {}

std::optional<TaskSpec> KeeperContext::AwaitTask() {
  while (!next_task_ && socket_.open()) Wait(absl::InfiniteFuture());
  if (!socket_.open()) return std::nullopt;
  return std::exchange(next_task_, std::nullopt);
}

bool KeeperContext::MayExit() {
  // A transfer here could take in the next task's order, for which Poll() would then not wake.
  if (!requests_.last_task) return false;
  socket_.Transfer();
  return socket_.open() && !socket_.has_unsent();
}

void KeeperContext::Report(const v1::TaskState& state, std::string error_file) {
  KeeperReport report;
  *report.mutable_state() = state;
  report.set_lease_expired(requests_.lease_expired);
  report.set_terminated(requests_.terminated);
  report.set_error_file(std::move(error_file));
  socket_.Send(report);
}

void KeeperContext::ReportHang(const std::string& text) {
  KeeperReport report;
  report.set_hang_notice(text);
  socket_.Send(report);
}

void KeeperContext::Wait(absl::Time deadline, pollfd also) {
  if (MonotonicNow() >= tie_at_) UpdateLifelines();
  WaitOnce(std::min({deadline, FreezeAt(), tie_at_}), also);
  if (MonotonicNow() >= FreezeAt()) WaitFrozen();
}

absl::Time KeeperContext::FreezeAt() const {
  const bool holds = !requests_.lease_lifted && requests_.want < v1::Assignment::KILL;
  return holds ? requests_.lease_until : absl::InfiniteFuture();
}

// Another attempt may be running elsewhere, so the task gets no stop signal: it must not save a
// checkpoint over that attempt's.
void KeeperContext::WaitFrozen() {
  VLOG(1) << "freezing the task, because the lease has ended";
  Freezer freezer(*this);
  while (MonotonicNow() >= FreezeAt()) {
    freezer.Freeze();
    requests_.lease_expired |= requests_.without_lease.Expired(MonotonicNow());
    const bool grace_is_over = MonotonicNow() >= requests_.stopped_at + requests_.grace;
    if (requests_.lease_expired || grace_is_over || !socket_.open()) {
      Stop(SIGTERM, "nothing can renew the lease");
      requests_.want = v1::Assignment::KILL;
    } else {
      WaitOnce(MonotonicNow() + kRefreezeInterval);
    }
  }
  if (requests_.want >= v1::Assignment::KILL) return;
  VLOG(1) << "thawing the task, because the lease was renewed";
  freezer.Thaw();
}

void KeeperContext::WaitOnce(absl::Time deadline, pollfd also) {
  const bool stopping = requests_.want >= v1::Assignment::STOP;
  Poll(stopping ? deadline : std::min(deadline, requests_.without_lease.next_check()), also);
  for (const int signal : signals_.Take()) {
    if (signal == SIGCHLD) Reap();
    if (signal == SIGTERM) requests_.terminated = requests_.heed_sigterm;
  }
  socket_.Transfer();
  for (KeeperOrder order; socket_.Receive(order);) Obey(order);

  if (requests_.want >= v1::Assignment::STOP) return;
  requests_.lease_expired = requests_.without_lease.Expired(MonotonicNow());
  if (requests_.lease_expired) Stop(SIGTERM, "the lease has expired");
  if (requests_.terminated) Stop(SIGTERM, "the keeper received SIGTERM");
  if (!socket_.open()) Stop(SIGTERM, "the agent is gone");
}

void KeeperContext::UpdateLifelines() {
  lifelines_.Update(Tree());
  tie_interval_ = std::min(2 * tie_interval_, kLongestTieInterval);
  tie_at_ = has_children_ ? MonotonicNow() + tie_interval_ : absl::InfiniteFuture();
}

void KeeperContext::Poll(absl::Time deadline, pollfd also) {
  std::vector<pollfd> fds = {{.fd = signals_.fd(), .events = POLLIN}, also};
  if (socket_.open()) {
    fds.push_back({.fd = socket_.fd(), .events = POLLIN});
    if (socket_.has_unsent()) fds.back().events |= POLLOUT;
  } else {
    for (const Fd& pipe : output_) {
      std::string discarded(65536, '\0');
      [[maybe_unused]] const ssize_t count = read(pipe.get(), discarded.data(), discarded.size());
      fds.push_back({.fd = pipe.get(), .events = POLLIN});
    }
  }
  const timespec timeout = absl::ToTimespec(
      std::clamp(deadline - MonotonicNow(), absl::ZeroDuration(), absl::Hours(24)));
  ppoll(fds.data(), fds.size(), &timeout, nullptr);
}

void KeeperContext::Obey(KeeperOrder& order) {
  if (order.has_start()) {
    next_task_ = std::move(*order.mutable_start());
    requests_ = {.grace = absl::Seconds(next_task_->grace_s()),
                 .heed_sigterm = next_task_->heed_sigterm(),
                 .last_task = order.last_task()};
    SetDiagnosticsSource("keeper " + next_task_->task_name());
  }
  if (order.want() >= v1::Assignment::STOP) Stop(order.stop_signal(), "the agent ordered a stop");
  requests_.want = std::max(requests_.want, order.want());
  if (order.abort_code() != 0) requests_.abort_code = order.abort_code();
  requests_.tail_taken |= order.tail_taken();
  if (order.signal() != 0) requests_.signals.push_back(order.signal());
  if (order.has_lease_until_ns()) {
    requests_.lease_until = absl::FromUnixNanos(order.lease_until_ns());
    requests_.without_lease.Start(MonotonicNow(), absl::Seconds(order.stop_after_s()));
  }
  requests_.usage_wanted |= order.measure();
}

void KeeperContext::Stop(int signal, absl::string_view why) {
  if (requests_.want >= v1::Assignment::STOP) return;
  VLOG(1) << "stopping because " << why;
  requests_.want = v1::Assignment::STOP;
  requests_.stop_signal = signal == 0 ? SIGTERM : signal;
  requests_.stop_reason = why;
  requests_.stopped_at = MonotonicNow();
}

void KeeperContext::Follow(pid_t pid) {
  followed_ = pid;
  status_.reset();
  has_children_ = true;
  lifelines_.Update({{.pid = pid, .group = pid}});
  tie_interval_ = kFirstTieInterval;
  tie_at_ = MonotonicNow() + tie_interval_;
}

void KeeperContext::Reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ReapChild(-1, &status, WNOHANG | __WALL)) > 0) {
    if (pid == followed_ && !status_) status_ = status;
    if (pid == aside_) aside_ = 0;
    survivors_.erase(pid);
  }
  // A subreaper with no children has no descendants.
  has_children_ = pid == 0;
}

std::vector<Process> KeeperContext::Tree() const {
  if (!has_children_) return {};
  std::vector<Process> tree = Descendants(getpid());
  std::erase_if(tree, [&](const Process& process) {
    return survivors_.contains(process.pid) || (aside_ != 0 && process.group == getpgrp());
  });
  return tree;
}

bool KeeperContext::TreeIsGone() const {
  return survivors_.empty() && aside_ == 0 ? !has_children_ : Tree().empty();
}

std::vector<Process> KeeperContext::KillTree(absl::string_view why) {
  LiftLease();
  const absl::Time give_up_at = MonotonicNow() + kKillTimeout;
  while (!TreeIsGone()) {
    std::vector<Process> tree = Tree();
    KillProcesses(tree, why);
    // A host that is out of descriptors or memory shows no tree.
    if (tree.empty()) lifelines_.Cut();
    if (MonotonicNow() >= give_up_at) {
      for (const Process& process : tree) survivors_.insert(process.pid);
      return tree;
    }
    Wait(MonotonicNow() + kKillInterval);
  }
  return {};
}

}  // namespace muster
