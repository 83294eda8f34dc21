// Says where a job's time has gone, from the times at which its attempts changed phase. All times
// are in seconds since 1970.
#pragma once

#include "muster/v1/job.pb.h"

namespace muster {

// Divides the attempt's time up to `now_at`. `followed` says whether another attempt comes after
// it. A clock that was set back makes no field negative.
v1::TimeAccount AccountFor(v1::AttemptTimes times, double now_at, bool followed);

// Ends the attempt at `now_at`, and fills in its account.
void CloseAttemptTimes(v1::AttemptTimes& times, double now_at, v1::Verdict::Cause cause,
                       bool followed);

void AddTime(const v1::TimeAccount& part, v1::TimeAccount& sum);

// Closes the last attempt of a status that has just been given its verdict.
void CloseTimeAccount(v1::JobStatus& status);

}  // namespace muster
