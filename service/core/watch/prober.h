#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "proto/stacks.h"
#include "service/core/attempt/attempt.h"

namespace muster {

// Asks the agents of one attempt for their tasks' stacks, and merges the answers. A probe is part
// of what the server wants of an agent until that agent has answered, so it survives a reconnect.
// When a probe finishes or an agent has a new one to answer, the prober requests a step.
class Prober {
 public:
  using ProbeId = int64_t;
  struct Question {
    v1::Probe::Kind kind = v1::Probe::STACKS;
    // Those that have not exited are probed.
    TaskList tasks;
    absl::Duration sample;
    // How long agents have to answer, after the sample. Zero picks a time that suits the job.
    absl::Duration timeout;
    // Returns how long the server has held a task in a barrier. It may be empty.
    std::function<absl::Duration(const Task&)> barrier_wait;
  };

  Prober(JobContext& context, const Attempt& attempt) : context_(context), attempt_(attempt) {}

  ProbeId Start(const Question& question);
  // Returns the result once every agent has answered or the time is up, and forgets the probe.
  std::optional<v1::Stacks> Take(ProbeId id);
  void Cancel(ProbeId id) { probes_.erase(id); }

  // Adds the probes that the member has yet to answer.
  void AddProbes(const Member& member, v1::Wanted& wanted) const;
  // Returns the members that have been given a probe since the last call.
  std::vector<const Member*> TakeAsked() { return std::exchange(asked_, {}); }
  void Answered(const Member& member, v1::ProbeAnswer answer);

 private:
  struct Asked {
    const Member* member = nullptr;
    TaskList tasks;
    v1::Probe probe;
  };
  struct OpenProbe {
    explicit OpenProbe(Timers& timers) : deadline(timers) {}

    // By member's number.
    std::map<int, Asked> unanswered;
    StacksMerger merger;
    Timer deadline;
  };

  void GiveUpOn(const Asked& asked, std::string reason, OpenProbe& probe) const;

  JobContext& context_;
  const Attempt& attempt_;
  ProbeId last_id_ = 0;
  std::map<ProbeId, OpenProbe> probes_;
  std::vector<const Member*> asked_;
};

}  // namespace muster
