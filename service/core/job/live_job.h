#pragma once

#include "service/core/job/gathering_report.h"
#include "service/core/job/usage_recorder.h"

namespace muster {

// The parts that a job has only until it ends. Each uses only those that stand before it.
struct LiveJob {
  explicit LiveJob(JobContext& context)
      : roster(context),
        progress(context),
        lifecycle(context, roster, progress),
        agents(context, roster, progress, lifecycle),
        streams(context, roster, progress, lifecycle, agents),
        gathering(context, lifecycle, streams),
        usage(context, lifecycle) {}

  Roster roster;
  JobProgress progress;
  Lifecycle lifecycle;
  AgentHandler agents;
  ControlStreams streams;
  GatheringReport gathering;
  UsageRecorder usage;
};

}  // namespace muster
