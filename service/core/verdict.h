// The one judge: the words and exit code for how an attempt ended.
#pragma once

#include <string>
#include <vector>

#include "muster/v1/job.pb.h"
#include "service/core/attempt.h"

namespace muster {

// Muster gives up, for a reason that no task is to blame for.
v1::Verdict GaveUp(v1::Verdict::Cause cause, std::string summary);
v1::Verdict Stopped(int signal, absl::string_view reason);
v1::Verdict TaskFailed(const Attempt& attempt, const Task& task);
// Before the member's tasks are marked as lost.
v1::Verdict HostLost(const Attempt& attempt, const Member& member);
v1::Verdict Stalled(const Attempt& attempt, absl::Duration silence);

// For an attempt that has stopped with no cause known. `secondary` holds the
// tasks that failed for want of a peer, or were stopped without an order, in the
// order in which that was heard.
v1::Verdict Judge(const Attempt& attempt, const std::vector<const Task*>& secondary);

// Once every task is closed: brings the culprits up to date, adds who fell with
// them and the notes, and lets a failed finalizer fail a success.
void CompleteVerdict(Attempt& attempt, v1::Verdict& verdict);

// "exited with code 7", "was killed by SIGSEGV".
std::string DescribeExit(const v1::Exit& exit);

}  // namespace muster
