#include "client/agent/agent_signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <utility>

namespace muster {
namespace {

// `timeout` signals both its child and its group, and a closing session sends TERM
// with HUP. Neither is a second request. Two Ctrl-Cs always are.
constexpr double kSameRequestS = 0.05;

}  // namespace

bool AsksToLeave(int signal) { return signal == SIGTERM || signal == SIGINT || signal == SIGHUP; }

AgentSignals::AgentSignals(const AgentPlan& plan)
    : mapping_(plan.signal_map().begin(), plan.signal_map().end()) {
  sigset_t handled;
  sigemptyset(&handled);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (!AsksToLeave(signal) && signal != SIGUSR1 && signal != SIGUSR2 &&
        !mapping_.contains(signal)) {
      continue;
    }
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&handled, signal);
    }
  }
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  signals_.Reset(signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC));
}

void AgentSignals::Watch(Poller& poller) {
  poller.Watch(signals_.get(), POLLIN, [this] { Read(); });
}

std::vector<int> AgentSignals::Take() { return std::exchange(arrived_, {}); }

void AgentSignals::Read() {
  for (signalfd_siginfo info; read(signals_.get(), &info, sizeof info) == sizeof info;) {
    const auto received = static_cast<int>(info.ssi_signo);
    const int signal = mapping_.contains(received) ? mapping_.at(received) : received;
    if (AsksToLeave(signal)) {
      if (received != SIGINT && MonotonicNow() < asked_to_leave_at_ + kSameRequestS) continue;
      asked_to_leave_at_ = MonotonicNow();
    }
    arrived_.push_back(signal);
  }
}

}  // namespace muster
