// What `muster status` and `muster jobs` print.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/report/style.h"
#include "client/report/table.h"
#include "client/report/verdict.h"
#include "muster/v1/job.pb.h"
#include "proto/tasks.h"

namespace muster {

struct StatusView {
  // These tasks are listed, however many. If it is empty, all are listed or summarised.
  TaskRanges tasks;
  // Whether to list every task, and never summarise.
  bool all = false;
  // Whether to summarise as soon as the terminal is too short.
  bool fit = false;
  JobReference reference;
  // The lines that say how the job was started, if that is known.
  std::string record;
};

// Returns the job's state, what it waits for, its hosts that are not at work, its
// sidecars and URLs, its tasks, and its verdict.
std::string FormatStatus(const v1::JobStatus& job, const StatusView& view, const Style& style = {});
// Returns the first line of that.
std::string FormatJobLine(const v1::JobStatus& job, const Style& style = {});
// Returns a title such as "job resnet (3fa2c1d07b11)".
std::string JobTitle(const v1::JobStatus& job);

// Returns the time between two of a status's moments, which is never negative.
std::string FormatElapsed(double from_at, double to_at);
// These three are cells of FormatJobs(). The note says why the job failed, hangs or waits.
Cell JobState(const v1::JobStatus& job);
std::string JobDuration(const v1::JobStatus& job);
std::string JobNote(const v1::JobStatus& job);
// Returns the lines of FormatStatus() about what holds the job up: missing tasks, a back-off, a
// hang or an outage.
std::string FormatWaitLines(const v1::JobStatus& job, const Style& style = {});
// Returns the lines of FormatStatus() about hosts that are not at work, each as "label: text".
std::string FormatHostLines(const v1::JobStatus& job);

// Returns a table with a row for each job. `commands` has those that are known, by the job's id.
std::string FormatJobs(const std::vector<v1::JobStatus>& jobs, const Style& style = {},
                       const std::map<std::string, std::string>& commands = {});
// Returns "no progress for 41s: ..." for a job that has a hang, without a newline.
std::string HangLine(const v1::JobStatus& job);

// Tells one who follows a job what has happened since they began to, each thing once.
class NoticeFeed {
 public:
  // Returns the notices that are new in this status. For the first, that is a hang under way.
  std::vector<std::string> TakeNew(const v1::JobStatus& job);

 private:
  std::optional<int> last_taken_;
};

}  // namespace muster
