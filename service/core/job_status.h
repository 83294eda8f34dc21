// A job as users see it.
#pragma once

#include "service/core/key_store.h"
#include "service/core/lifecycle.h"

namespace muster {

inline constexpr char kUrlKeys[] = "url/";

// Without `waiting_for`, which costs O(tasks).
v1::JobStatus BriefStatus(const record::Job& job, const Lifecycle& lifecycle, const KeyStore& keys);
void AddTasksAndHosts(const Lifecycle& lifecycle, v1::JobStatus& status);

}  // namespace muster
