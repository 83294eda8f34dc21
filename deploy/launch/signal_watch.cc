#include "deploy/launch/signal_watch.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "glog/logging.h"

namespace muster {
namespace {

sigset_t MakeSignalSet(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

}  // namespace

void BlockSignals(const std::vector<int>& signals) {
  const sigset_t set = MakeSignalSet(signals);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

SignalWatch::SignalWatch(EventLoop& loop, const std::vector<int>& signals,
                         std::function<void(int)> on_signal) {
  BlockSignals(signals);
  const sigset_t set = MakeSignalSet(signals);
  fd_.Reset(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  PCHECK(fd_.valid());
  readable_ = loop.OnReadable(fd_.get(), [this, on_signal = std::move(on_signal)] {
    signalfd_siginfo info{};
    if (read(fd_.get(), &info, sizeof(info)) > 0) on_signal(static_cast<int>(info.ssi_signo));
  });
}

}  // namespace muster
