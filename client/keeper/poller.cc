#include "client/keeper/poller.h"

#include <cmath>
#include <ctime>
#include <utility>

namespace muster {

double MonotonicSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

void Poller::Watch(int fd, int16_t events, std::function<void()> on_ready) {
  fds_.push_back({.fd = fd, .events = events, .revents = 0});
  callbacks_.push_back(std::move(on_ready));
}

void Poller::Wait() {
  constexpr double kLongestWaitS = 86'400;
  const double seconds = std::clamp(deadline_ - MonotonicSeconds(), 0.0, kLongestWaitS);
  if (poll(fds_.data(), fds_.size(), static_cast<int>(std::ceil(seconds * 1e3))) > 0) {
    for (size_t i = 0; i < fds_.size(); ++i) {
      if (fds_[i].revents != 0) callbacks_[i]();
    }
  }
  fds_.clear();
  callbacks_.clear();
  deadline_ = kNever;
}

}  // namespace muster
