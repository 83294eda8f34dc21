#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace muster {

// Carries one agent's PMI traffic over the job's keys and barriers. A barrier costs each agent
// three calls, however many ranks it has. Every method blocks; call them from one thread.
class PmiExchange {
 public:
  // The client stands for the attempt, and for the task with this agent's lowest rank.
  PmiExchange(Client client, int lowest_rank)
      : client_(std::move(client)), lowest_rank_(lowest_rank) {}

  // Learns where the ranks run, and returns PMI_process_mapping if it fits. Call it first.
  absl::StatusOr<std::optional<std::string>> FindMapping();
  // Publishes `puts`, waits until every agent has done so, and returns all of theirs.
  absl::StatusOr<std::string> Barrier(std::string puts);
  // Returns the server's error for a barrier at which one task awaits another that has exited.
  absl::Status BarrierWith(const v1::TaskId& waiting, const v1::TaskId& exited) const;

 private:
  const Client client_;
  const int lowest_rank_;
  // Each agent's task of the lowest rank stands for it at barriers.
  absl::StatusOr<TaskRanges> agents_;
  int round_ = 0;
};

}  // namespace muster
