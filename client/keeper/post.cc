#include "client/keeper/post.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace muster {
namespace {

[[gnu::noinline]] void Discard(int fd) {
  std::array<char, 16384> buffer;
  [[maybe_unused]] const ssize_t ignored = read(fd, buffer.data(), buffer.size());
}

}  // namespace

Post::Post(Fd socket, std::vector<Fd> output)
    : socket_(std::move(socket)), output_(std::move(output)), signals_({SIGCHLD, SIGTERM}) {}

std::optional<TaskSpec> Post::AwaitTask() {
  while (!next_task_ && socket_.open()) Wait(kNever);
  if (!socket_.open()) return std::nullopt;
  return std::exchange(next_task_, std::nullopt);
}

bool Post::AgentHasAll() {
  socket_.Transfer();
  return socket_.open() && (socket_.events() & POLLOUT) == 0;
}

void Post::Report(const v1::TaskState& state) {
  KeeperReport report;
  *report.mutable_state() = state;
  report.set_lease_expired(demands_.lease_expired);
  report.set_terminated(demands_.terminated);
  socket_.Send(report);
}

void Post::Wait(double deadline) {
  poller_.Watch(signals_.fd(), POLLIN, [this] { ReadSignals(); });
  if (socket_.open()) {
    poller_.Watch(socket_.fd(), socket_.events(), [this] { socket_.Transfer(); });
  } else {
    for (const Fd& pipe : output_) poller_.Watch(pipe.get(), POLLIN, [&] { Discard(pipe.get()); });
  }
  poller_.WakeAt(deadline);
  if (demands_.want < v1::Assignment::STOP) poller_.WakeAt(demands_.lease_until);
  poller_.Wait();

  for (KeeperOrder order; socket_.Receive(order);) Obey(order);
  if (demands_.want >= v1::Assignment::STOP) return;
  demands_.lease_expired = MonotonicSeconds() >= demands_.lease_until;
  if (demands_.lease_expired || demands_.terminated || !socket_.open()) Stop(SIGTERM);
}

void Post::Obey(KeeperOrder& order) {
  if (order.has_start()) {
    next_task_ = std::move(*order.mutable_start());
    demands_ = {.heed_sigterm = next_task_->heed_sigterm()};
  }
  if (order.want() >= v1::Assignment::STOP) Stop(order.stop_signal());
  demands_.want = std::max(demands_.want, order.want());
  demands_.tail_taken |= order.tail_taken();
  if (order.signal() != 0) demands_.signals.push_back(order.signal());
  if (order.lease_until() != 0) demands_.lease_until = order.lease_until();
  demands_.usage_wanted |= order.measure();
}

void Post::Stop(int signal) {
  if (demands_.want >= v1::Assignment::STOP) return;
  demands_.want = v1::Assignment::STOP;
  demands_.stop_signal = signal == 0 ? SIGTERM : signal;
  // The server counts the grace from the end of the lease, and then starts the next attempt. A
  // keeper that wakes late must not let its task save a checkpoint over that one's.
  demands_.stopped_at = std::min(MonotonicSeconds(), demands_.lease_until);
}

void Post::Follow(pid_t pid) {
  followed_ = pid;
  status_.reset();
  has_children_ = true;
}

void Post::ReadSignals() {
  for (const int signal : signals_.Take()) {
    if (signal == SIGCHLD) Reap();
    if (signal == SIGTERM) demands_.terminated = demands_.heed_sigterm;
  }
}

void Post::Reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    if (pid == followed_ && !status_) status_ = status;
    survivors_.erase(pid);
  }
  // A subreaper with no children has no descendants.
  has_children_ = pid == 0;
}

std::vector<Process> Post::Tree() const {
  if (!has_children_) return {};
  std::vector<Process> tree = Descendants(getpid());
  std::erase_if(tree, [&](const Process& process) { return survivors_.contains(process.pid); });
  return tree;
}

bool Post::TreeIsGone() const { return survivors_.empty() ? !has_children_ : Tree().empty(); }

std::vector<Process> Post::KillTree() {
  const double give_up_at = MonotonicSeconds() + kKillPatienceS;
  while (!TreeIsGone()) {
    std::vector<Process> tree = Tree();
    KillProcesses(tree);
    if (MonotonicSeconds() >= give_up_at) {
      for (const Process& process : tree) survivors_.insert(process.pid);
      return tree;
    }
    Wait(MonotonicSeconds() + kKillRoundS);
  }
  return {};
}

}  // namespace muster
