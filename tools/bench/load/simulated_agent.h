#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "client/connection.h"
#include "client/reconnect_pacer.h"
#include "proto/ticket.h"
#include "tools/bench/load/imaginary_job.h"

namespace muster::bench {

// Talks to the server as an agent does, on a connection of its own, but has no tasks to run. It
// paces its reconnects by the real agent's code. One thread calls Run(), and another calls Beat().
class SimulatedAgent {
 public:
  // `addresses` are those that it must learn; if there are none, it learns only rank 0's. With
  // `runs_tasks`, it reports its tasks as running once they are placed.
  SimulatedAgent(const Ticket& ticket, ImaginaryJob job, int index,
                 const std::vector<std::string>& addresses, bool runs_tasks);

  // Connects, registers and checks its placement, and does so again whenever the connection is
  // lost. Each time that the server has all its news, it calls `on_settled` with the number of
  // streams that have failed since the last time. Any other end of a stream is fatal.
  [[noreturn]] void Run(const std::function<void(int failed_streams)>& on_settled);
  // Sends a heartbeat if one is due.
  void Beat(absl::Time now);

 private:
  // These two return false if the stream ends first.
  bool Register();
  bool ReportRunning();
  bool Read(v1::AgentOrder& order);
  void LearnAddresses(v1::ClusterSpec spec);
  // Returns the report's serial.
  int64_t Send(v1::AgentReport report) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Connection connection_;
  ReconnectPacer pacer_{connection_};
  const ImaginaryJob job_;
  const int index_;
  const std::vector<std::string>& addresses_;
  const bool runs_tasks_;
  // This is empty until the agent has registered.
  std::string job_id_;
  bool running_ = false;
  // Run() replaces it only while no heartbeat is scheduled.
  std::unique_ptr<Stream<v1::AgentReport, v1::AgentOrder>> stream_;

  // It also guards the writes to a stream that has heartbeats.
  Mutex mutex_;
  int64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration heartbeat_interval_ ABSL_GUARDED_BY(mutex_);
  absl::Time heartbeat_at_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
};

}  // namespace muster::bench
