// The result, the exit status and the words for how an attempt ended. Where the cause is not plain,
// judge.h finds it.
#pragma once

#include <optional>
#include <string>

#include "service/core/attempt/attempt.h"

namespace muster {

// A verdict lists at most so many culprits, and so many suspects.
inline constexpr int kMostNamedInVerdict = 8;

v1::Verdict Failure(v1::Verdict::Cause cause, int exit_code, std::string summary);
// Calls the first of the tasks at fault. `evidence` says why, of any one of them.
void Blame(const Attempt& attempt, const TaskList& tasks, const std::string& evidence,
           v1::Verdict& verdict);

v1::Verdict Succeeded(std::string summary);
// Muster gives up, for a reason that no task is to blame for.
v1::Verdict GaveUp(v1::Verdict::Cause cause, std::string summary);
// `reason` completes "stopped ...".
v1::Verdict Stopped(int signal, absl::string_view reason);
// The attempt makes way for a larger one.
v1::Verdict Growing(int from_tasks, int to_tasks);
// For a job that cannot be placed: blames the members that are gone or unfit, if there are any.
std::optional<v1::Verdict> BlameLostHosts(const Roster& roster);
// Returns the code of a task that has failed. If it lived on after an uncaught exception, that is
// the code that it would have had, and not that of the signal with which Muster stopped it.
int OwnExitCode(const Task& task);
// The task has exited by itself, or lives on after an uncaught exception.
v1::Verdict TaskFailed(const Attempt& attempt, const Task& task);
// Call it before the member's tasks are marked as lost. It blames no host if all the hosts that
// reach the server over the network have fallen silent together.
v1::Verdict HostLost(const Attempt& attempt, const Roster& roster, const Member& member,
                     absl::Time now);
// The tasks have waited for each other for --hang-timeout. The verdict keeps the gist of `stacks`.
v1::Verdict Hung(const Attempt& attempt, std::string summary,
                 const std::vector<v1::TaskId>& suspects, v1::Stacks stacks);

// Call it once every task is closed. It brings the culprits up to date, adds the notes and the
// tasks that fell with the culprits, and turns a success into a failure if a finalizer failed.
void CompleteVerdict(const Attempt& attempt, v1::Verdict& verdict);

// Returns the few fields of a verdict that an event carries.
v1::Verdict BriefVerdict(const v1::Verdict& verdict);
// Returns text such as "exited with code 7" or "was killed by SIGSEGV".
std::string DescribeExit(const v1::Exit& exit);
// Returns a clause such as "on n2, /tmp is full", for a member that has a fault.
std::string DescribeFault(const Member& member);

}  // namespace muster
