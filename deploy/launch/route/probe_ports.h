#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/event_loop.h"
#include "base/file.h"

namespace muster {

// Tries one connection to an IP:PORT, without blocking. It calls back once, from the loop, with
// whether the port accepted within `timeout`. The loop must outlive it.
class PortProbe {
 public:
  PortProbe(EventLoop& loop, std::string address, absl::Duration timeout,
            std::function<void(bool open)> on_result);
  PortProbe(const PortProbe&) = delete;
  PortProbe& operator=(const PortProbe&) = delete;

  bool pending() const { return timer_.active(); }

 private:
  void Finish(int error);

  const std::string address_;
  const std::function<void(bool)> on_result_;
  Fd socket_;
  EventLoop::Subscription writable_;
  EventLoop::Subscription timer_;
};

// Connects to all the addresses (IP:PORT) at once, and returns for each whether it accepted within
// `timeout`. With `first_only` the caller wants only the first in the list that accepts: once any
// has, those before it get a moment more, and those after it are not awaited. It blocks.
std::vector<bool> ProbePorts(const std::vector<std::string>& addresses, absl::Duration timeout,
                             bool first_only = false);

}  // namespace muster
