// How transcripts show the core's larger messages: only what tests turn on.
#pragma once

#include <string>
#include <vector>

#include "muster/v1/agent.pb.h"

namespace muster {

// One line for each part. Acknowledgements are left out.
std::vector<std::string> Summarize(const v1::AgentOrder& order);
std::vector<std::string> Summarize(const v1::JobStatus& status);
std::vector<std::string> Summarize(const v1::RegisterResponse& response);
// Returns a line for each attempt, and one for their sum.
std::vector<std::string> SummarizeTime(const v1::JobStatus& status);

}  // namespace muster
