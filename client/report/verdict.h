// The last thing on the screen when a job ends.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/report/style.h"
#include "muster/v1/job.pb.h"

namespace muster {

// How `muster logs` finds the job again.
struct JobReference {
  // The job's id, or a name that means it.
  std::string job;
  // Further words for that command, quoted for a shell, such as "--ticket t".
  std::string options;
};

// Returns whole lines that fit one screen: who is at fault and why, or else the suspects; the first
// error; the tasks that failed too; the notes; and the command that shows more. The result is empty
// for a success without notes.
std::string FormatVerdict(const v1::Verdict& verdict, const JobReference& reference,
                          const Style& style = {});

// Returns all of one attempt's verdict, however long, with its whole errors and stacks.
std::string FormatAttempt(const v1::Verdict& verdict, JobReference reference,
                          const Style& style = {});

// Returns the whole of the task's first error, or of its last words if it failed without one.
std::string FormatTaskError(const v1::TaskStatus& task, const Style& style = {});

// Writes FormatVerdict() to stderr, in stderr's style.
void PrintVerdict(const v1::Verdict& verdict, const JobReference& reference);

}  // namespace muster
