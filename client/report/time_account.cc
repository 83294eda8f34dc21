#include "client/report/time_account.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/units.h"
#include "client/report/table.h"

namespace muster {
namespace {

constexpr int kUsualAttemptRows = 5;

std::string HowAttemptEnded(const v1::AttemptTimes& attempt) {
  if (attempt.ended_at() == 0) return "";
  if (attempt.cause() == v1::Verdict::NONE) return "succeeded";
  return absl::StrReplaceAll(absl::AsciiStrToLower(v1::Verdict::Cause_Name(attempt.cause())),
                             {{"_", " "}});
}

}  // namespace

std::string FormatSpan(double seconds) {
  return seconds < 0.0005 ? "0" : HumanDuration(absl::Seconds(seconds));
}

std::string FormatTimeAccount(const v1::JobStatus& job, bool all, const Style& style) {
  const v1::TimeAccount& time = job.time();
  const double lost = time.detecting_s() + time.waiting_s() + time.restarting_s();
  if (!job.has_time() || (job.attempt() == 0 && time.detecting_s() < 1)) return "";
  const double whole = time.starting_s() + time.running_s() + lost + time.ending_s();
  std::string text =
      absl::StrCat("time: ", FormatSpan(time.running_s()), " running (",
                   whole > 0 ? std::floor(100 * time.running_s() / whole) : 0, "%); lost ",
                   FormatSpan(time.detecting_s()), " to detection, ", FormatSpan(time.waiting_s()),
                   " to waiting, ", FormatSpan(time.restarting_s()), " to restarts\n");
  if (job.attempt() == 0) return text;

  Table table({"ATTEMPT", "RUNNING", "DETECTION", "WAITING", "RESTART", "END"});
  const int kept = job.attempt_times_size();
  for (int i = all ? 0 : std::max(kept - kUsualAttemptRows, 0); i < kept; ++i) {
    const v1::AttemptTimes& attempt = job.attempt_times(i);
    const v1::TimeAccount& own = attempt.time();
    table.Add({absl::StrCat(attempt.attempt()), FormatSpan(own.running_s()),
               FormatSpan(own.detecting_s()), FormatSpan(own.waiting_s()),
               FormatSpan(own.restarting_s()), HowAttemptEnded(attempt)});
  }
  return text + table.Format(style);
}

}  // namespace muster
