// A live job's status, as users see it.
#pragma once

#include "service/core/job/live_job.h"
#include "service/core/keys/key_store.h"

namespace muster {

// The keys with this prefix are shown in the status.
inline constexpr char kUrlKeys[] = "url/";

// The status without its tasks and hosts. `shortfall` is used only while the job gathers.
v1::JobStatus BriefStatus(const JobContext& context, const LiveJob& live, const KeyStore& keys,
                          const Shortfall& shortfall);
void AddTasksAndHosts(const LiveJob& live, v1::JobStatus& status);

}  // namespace muster
