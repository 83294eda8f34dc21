#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/connection.h"
#include "proto/ticket.h"
#include "tools/bench/load/imaginary_job.h"

namespace muster::bench {

// Talks to the server as an agent does, on a connection of its own, but has no
// tasks to run. One thread calls Gather() and then Stay(); another calls Beat().
class SimulatedAgent {
 public:
  // `addresses` is what it must learn. Empty: only rank 0's.
  SimulatedAgent(const Ticket& ticket, ImaginaryJob job, int index,
                 const std::vector<std::string>& addresses);

  // Connects, registers, and blocks until it has learnt and checked its part.
  // Returns how often it had to connect again.
  int Gather();
  // Returns once the server has heard that the tasks run.
  void ReportRunning();
  // Reads orders for ever. It is fatal if they end.
  void Stay();
  // Sends a heartbeat if one is due.
  void Beat(double now);

 private:
  bool TryGather();
  void LearnAddresses(v1::ClusterSpec spec, const std::string& job_id);
  // Returns the report's serial.
  int64_t Send(v1::AgentReport report);

  Connection connection_;
  const ImaginaryJob job_;
  const int index_;
  const std::vector<std::string>& addresses_;

  // Guards these, and writes to the stream.
  std::mutex mutex_;
  std::unique_ptr<Stream<v1::AgentReport, v1::AgentOrder>> stream_;
  int64_t serial_ = 1;
  // 0 until it has registered.
  double heartbeat_s_ = 0;
  double last_beat_ = 0;
};

}  // namespace muster::bench
