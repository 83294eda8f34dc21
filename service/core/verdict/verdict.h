// Every verdict is made here: the result, the exit status and the words for how an attempt ended.
#pragma once

#include <optional>
#include <string>

#include "service/core/attempt/attempt.h"

namespace muster {

v1::Verdict Succeeded(std::string summary);
// Muster gives up, for a reason that no task is to blame for.
v1::Verdict GaveUp(v1::Verdict::Cause cause, std::string summary);
// `reason` completes "stopped ...".
v1::Verdict Stopped(int signal, absl::string_view reason);
// The attempt makes way for a larger one.
v1::Verdict Growing(int from_tasks, int to_tasks);
// For a job that cannot be placed: blames the members that are gone, if there are any.
std::optional<v1::Verdict> BlameLostHosts(const Roster& roster);
v1::Verdict TaskFailed(const Attempt& attempt, const Task& task);
// Call it before the member's tasks are marked as lost.
v1::Verdict HostLost(const Attempt& attempt, const Member& member);
// No task has printed for `silence`. At least one worker or service must still be running.
v1::Verdict Stalled(const Attempt& attempt, absl::Duration silence);
// The tasks have waited for each other for --hang-timeout. The verdict keeps the gist of `stacks`.
v1::Verdict Hung(const Attempt& attempt, std::string summary,
                 const std::vector<v1::TaskId>& suspects, v1::Stacks stacks);

// Judges an attempt that has stopped with no known cause. `secondary` holds the tasks that failed
// for want of a peer, or were stopped without an order, in the order in which that was heard.
v1::Verdict Judge(const Attempt& attempt, const TaskList& secondary);

// Call it once every task is closed. It brings the culprits up to date, adds the notes and the
// tasks that fell with the culprits, and turns a success into a failure if a finalizer failed.
void CompleteVerdict(const Attempt& attempt, v1::Verdict& verdict);

// Returns the few fields of a verdict that an event carries.
v1::Verdict BriefVerdict(const v1::Verdict& verdict);
// Returns text such as "exited with code 7" or "was killed by SIGSEGV".
std::string DescribeExit(const v1::Exit& exit);

}  // namespace muster
