// One task as the page shows it. `place` is the task's place in JobStatus.tasks, and `anomaly` its
// entry in what FindAnomalies() returns.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/report/task_anomaly.h"
#include "muster/v1/job.pb.h"
#include "tools/cli/dashboard/api.pb.h"

namespace muster {

using Facts = google::protobuf::RepeatedPtrField<dashboard::Fact>;

// Adds the fact, as one printable line, unless its text is empty.
void AddFact(Facts& facts, absl::string_view label, absl::string_view text);

// Fails with NOT_FOUND if the job's latest attempt has no task of that name.
absl::StatusOr<int> FindTaskPlace(const v1::JobStatus& job, const std::string& name);

dashboard::Look LookOfTask(const v1::JobStatus& job, int place, const TaskAnomaly& anomaly);
dashboard::TaskSummary SummarizeTask(const v1::JobStatus& job, int place,
                                     const TaskAnomaly& anomaly);
dashboard::TaskView MakeTaskView(const v1::JobStatus& job, int place, const TaskAnomaly& anomaly);

}  // namespace muster
