#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/text.h"
#include "muster/v1/job.pb.h"
#include "proto/limits.h"

namespace muster {

// Returns the status with which a command of Muster's exits after this error.
inline int ExitCodeOfError(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ? kExitWrongCall : kExitGaveUp;
}

// The verdict of an agent or a launcher that got none from the server.
inline v1::Verdict OwnVerdict(v1::Verdict::Cause cause, int exit_code, absl::string_view summary) {
  v1::Verdict verdict;
  verdict.set_result(cause == v1::Verdict::STOP_REQUESTED ? v1::Verdict::STOPPED
                                                          : v1::Verdict::FAILED);
  verdict.set_cause(cause);
  verdict.set_exit_code(exit_code);
  verdict.set_summary(Printable(summary));
  return verdict;
}

}  // namespace muster
