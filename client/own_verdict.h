#pragma once

#include "absl/strings/string_view.h"
#include "base/text.h"
#include "muster/v1/job.pb.h"

namespace muster {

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
