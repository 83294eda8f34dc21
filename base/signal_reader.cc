#include "base/signal_reader.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/signals.h"
#include "glog/logging.h"

namespace muster {
namespace {

sigset_t SetOfSignals(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

}  // namespace

void BlockSignals(const std::vector<int>& signals) {
  const sigset_t set = SetOfSignals(signals);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

void UnblockSignals(const std::vector<int>& signals) {
  const sigset_t set = SetOfSignals(signals);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

int AwaitSignal(const std::vector<int>& signals, absl::Duration timeout) {
  const sigset_t set = SetOfSignals(signals);
  const timespec limit = absl::ToTimespec(timeout);
  return std::max(sigtimedwait(&set, nullptr, &limit), 0);
}

bool IsIgnored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

SignalReader::SignalReader(const std::vector<int>& signals) {
  BlockSignals(signals);
  const sigset_t set = SetOfSignals(signals);
  fd_.Reset(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  PCHECK(fd_.valid());
}

std::vector<int> SignalReader::Take() const {
  std::vector<int> signals;
  for (signalfd_siginfo info{}; read(fd(), &info, sizeof info) > 0;) {
    signals.push_back(static_cast<int>(info.ssi_signo));
    VLOG_IF(1, signals.back() != SIGCHLD)
        << "received " << SignalName(signals.back()) << " from "
        << (info.ssi_pid != 0 ? absl::StrCat("pid ", info.ssi_pid)
                              : "the terminal, the kernel or another pid namespace");
  }
  return signals;
}

}  // namespace muster
