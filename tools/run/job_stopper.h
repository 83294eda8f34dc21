#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/client.h"
#include "muster/v1/control.pb.h"

namespace muster {

// Stops a job through its server, and falls back on another way when the server cannot see to it:
// when it is down, out of reach or refuses, or when its state directory hangs. Use it from the
// loop's thread, which it never blocks. A call may block for long, so it must not be destroyed.
class JobStopper {
 public:
  using Fallback = std::function<void(const v1::StopJobRequest& request)>;

  JobStopper(EventLoop& loop, Fallback fallback) : loop_(loop), fallback_(std::move(fallback)) {}

  // Once one request has gone to the fallback, all later ones do so at once. The server is asked
  // all the same.
  void Stop(const Client& job, const v1::StopJobRequest& request);
  // Such a server cannot take the tasks' last output, for which their agents would wait.
  void SetStateDirectoryHung(bool hung);

 private:
  void FallBack();

  EventLoop& loop_;
  const Fallback fallback_;
  // The latest request, until the fallback has had it.
  std::optional<v1::StopJobRequest> request_;
  int unanswered_ = 0;
  EventLoop::Subscription timeout_;
  bool state_hung_ = false;
  bool fell_back_ = false;
  WorkQueue calls_;
};

}  // namespace muster
