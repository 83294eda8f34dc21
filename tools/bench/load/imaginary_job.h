#pragma once

#include <string>
#include <vector>

#include "muster/v1/agent.pb.h"
#include "muster/v1/job.pb.h"

namespace muster::bench {

// A job of workers that never run: what its agents say, and what they must be
// told. Its addresses are from the range set aside for benchmarks, and nothing
// is ever sent to them.
class ImaginaryJob {
 public:
  ImaginaryJob(std::string name, int agents, int slots);

  // The first report of an agent's control stream.
  v1::AgentReport Registration(int agent, bool wants_spec) const;
  // Says that all of an agent's tasks are RUNNING, or have ENDED well.
  v1::AgentReport Progress(v1::TaskState::Phase phase) const;

  // Dies if anything is wrong.
  void CheckPlacement(int agent, const v1::Placement& placement) const;
  // What the cluster spec must hold.
  std::vector<std::string> Addresses() const;

 private:
  std::string name_;
  int agents_;
  int slots_;
};

}  // namespace muster::bench
