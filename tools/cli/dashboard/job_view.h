// A job as the page shows it. Every judgement and most words come from client/report.
#pragma once

#include <vector>

#include "client/report/task_anomaly.h"
#include "muster/v1/job.pb.h"
#include "tools/cli/dashboard/api.pb.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// This style makes what api.proto calls painted text.
inline constexpr Style kPaintedStyle = {.colour = true, .columns = 120, .rows = 50};

// Returns the places of all tasks, with the gravest anomalies first and otherwise in their order.
std::vector<int> GravestFirst(const std::vector<TaskAnomaly>& anomalies);

// `job` must hold its tasks and hosts. It reads the run's record in the locator's state directory.
dashboard::JobView MakeJobView(const v1::JobStatus& job, const Locator& locator);

}  // namespace muster
