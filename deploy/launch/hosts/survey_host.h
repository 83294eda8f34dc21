// The far end of `muster hosts`.
#pragma once

#include "client/agent/plan.pb.h"
#include "deploy/launch/hosts/survey.pb.h"

namespace muster {

// Lists this host's GPUs, and who has them. It locks nothing. It sets this process's PATH to the
// plan's, and blocks while nvidia-smi runs.
HostSurvey SurveyHost(const AgentPlan& plan);

}  // namespace muster
