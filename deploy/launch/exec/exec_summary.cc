#include "deploy/launch/exec/exec_summary.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/json.h"
#include "base/signals.h"
#include "base/text.h"
#include "client/report/table.h"
#include "proto/limits.h"
#include "proto/node_list.h"

namespace muster {
namespace {

// timeout(1) exits with this too.
constexpr int kExitTimedOut = 124;
// Each error of ssh names its host, so there may be as many reasons as hosts.
constexpr int kMostReasonsShown = 10;

std::string OutcomeLabel(const ExecOutcome& outcome) {
  if (!outcome.asked) return outcome.error.empty() ? "not run" : "not reached";
  if (!outcome.end) return "outcome unknown";
  if (outcome.end->timed_out()) return "timed out";
  if (!outcome.end->has_exit()) return "not run";
  const v1::Exit& exit = outcome.end->exit();
  if (exit.induced()) return "stopped";
  if (exit.signal() != 0) return "killed by " + SignalName(exit.signal());
  return absl::StrCat("exit ", exit.code(), exit.step() == v1::Exit::INIT ? " in --init" : "");
}

std::string OutcomeReason(const ExecOutcome& outcome) {
  return OneLine(outcome.end ? outcome.end->exit().detail() : outcome.error);
}

// Gathers hosts that have the same thing to say.
class SummaryLines {
 public:
  // Lines come in the order of `place`.
  void Add(int place, const std::string& label, std::string reason, const std::string& host) {
    if (!reason.empty() && !hosts_.contains({place, label, reason}) &&
        ++reasons_[label] > kMostReasonsShown) {
      reason.clear();
    }
    hosts_[{place, label, reason}].push_back(host);
  }

  std::string Format() const {
    std::string text;
    for (const auto& [key, hosts] : hosts_) {
      const auto& [place, label, reason] = key;
      absl::StrAppend(&text, "\n  ", label, ": ", FormatNodeList(hosts), reason.empty() ? "" : ": ",
                      reason);
    }
    return text;
  }

 private:
  std::map<std::tuple<int, std::string, std::string>, std::vector<std::string>> hosts_;
  std::map<std::string, int> reasons_;
};

}  // namespace

int ExecOutcome::ExitCode() const {
  if (end && end->timed_out()) return kExitTimedOut;
  if (!end || !end->has_exit()) return kExitGaveUp;
  const v1::Exit& exit = end->exit();
  // A command that was stopped has not done its work, whatever it exits with.
  return exit.induced() && exit.code() == 0 ? kExitGaveUp : exit.code();
}

std::string FormatExecSummary(const std::vector<ExecOutcome>& outcomes) {
  const int64_t succeeded = std::ranges::count(outcomes, 0, &ExecOutcome::ExitCode);
  const int64_t count = std::ssize(outcomes);
  SummaryLines results;
  SummaryLines notes;
  for (const ExecOutcome& outcome : outcomes) {
    if (succeeded < count) {
      results.Add(outcome.ExitCode(), OutcomeLabel(outcome), OutcomeReason(outcome), outcome.host);
    }
    if (!outcome.end) continue;
    for (const std::string& note : outcome.end->notes()) {
      notes.Add(0, "note", OneLine(note), outcome.host);
    }
  }
  return absl::StrCat("exit 0 on ", succeeded, " of ", Plural(count, "host"), results.Format(),
                      notes.Format());
}

std::string FormatExecJson(const std::vector<ExecOutcome>& outcomes) {
  std::string json;
  for (const ExecOutcome& outcome : outcomes) {
    absl::StrAppend(&json, R"({"host":)", JsonString(outcome.host), R"(,"exit_code":)",
                    outcome.ExitCode(), R"(,"outcome":)", JsonString(OutcomeLabel(outcome)),
                    R"(,"reason":)", JsonString(OutcomeReason(outcome)), "}\n");
  }
  return json;
}

}  // namespace muster
