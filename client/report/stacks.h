// A job's merged stacks and profiles, as text for a person.
#pragma once

#include <string>

#include "client/report/style.h"
#include "muster/v1/watch.pb.h"

namespace muster {

// Returns a line for each place where tasks are, with the suspects first, and under it any child
// that is in the user's code. Its length is bounded, whatever the size of the job.
std::string FormatStackSummary(const v1::Stacks& stacks, const Style& style);

// Returns the summary, and then the whole stacks of the first groups. If the stacks have profiles,
// it returns those instead.
std::string FormatStacks(const v1::Stacks& stacks, const Style& style);

}  // namespace muster
