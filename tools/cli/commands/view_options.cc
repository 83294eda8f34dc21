#include "tools/cli/commands/view_options.h"

#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/logs/since.h"
#include "deploy/plan/values.h"
#include "proto/log_request.h"
#include "proto/tasks.h"
#include "service/logs/line_filter.h"

namespace muster {
namespace {

absl::Status SelectTasks(const std::string& value, v1::ReadLogsRequest& request) {
  ASSIGN_OR_RETURN(const TaskRanges tasks, ParseSelector(value));
  request.mutable_tasks()->MergeFrom(tasks);
  return absl::OkStatus();
}

absl::Status SelectHosts(const std::string& value, v1::ReadLogsRequest& request) {
  for (const absl::string_view host : absl::StrSplit(value, ',')) {
    if (host.empty()) return InvalidArgument(Quoted(value), " does not name hosts; write n1,n2");
    request.add_hosts(Printable(host));
  }
  return absl::OkStatus();
}

absl::Status SelectAttempt(const std::string& value, v1::ReadLogsRequest& request) {
  int attempt = -1;
  if (value != "last" && value != "all" && !absl::SimpleAtoi(value, &attempt)) {
    return InvalidArgument(Quoted(value), " is not an attempt; give a number from 0, last or all");
  }
  request.set_attempt(attempt);
  if (value == "all") request.clear_attempt();
  return absl::OkStatus();
}

absl::Status SelectStream(const std::string& value, ViewOptions& view) {
  if (value != "stdout" && value != "stderr" && value != "both") {
    return InvalidArgument(Quoted(value), " is not a stream; give stdout, stderr or both");
  }
  view.request.set_stream(value == "stdout" ? v1::LogChunk::STDOUT : v1::LogChunk::STDERR);
  if (value == "both") view.request.clear_stream();
  view.stream_given = true;
  return absl::OkStatus();
}

absl::Status SelectLines(const std::string& pattern, v1::ReadLogsRequest& request) {
  request.set_grep(pattern);
  return LineFilter::Make(pattern).status();
}

absl::StatusOr<RenderOptions::Prefix> ParseLinePrefix(const std::string& text) {
  ASSIGN_OR_RETURN(const int choice, ParseChoice(text, {"task", "host", "both"}));
  return static_cast<RenderOptions::Prefix>(choice);
}

absl::Status SelectTail(const std::string& value, v1::ReadLogsRequest& request) {
  int64_t lines = -1;
  if (value != "all" && (!absl::SimpleAtoi(value, &lines) || lines < -1)) {
    return InvalidArgument(Quoted(value), " is not a number of lines; give one from 0, or all");
  }
  request.set_tail(lines);
  if (lines < 0) request.clear_tail();
  return absl::OkStatus();
}

absl::Status SelectSince(const std::string& value, v1::ReadLogsRequest& request) {
  ASSIGN_OR_RETURN(const absl::Time time, ParseSince(value, absl::Now(), absl::LocalTimeZone()));
  request.set_since(std::max(ToSeconds(time), 0.0));
  return absl::OkStatus();
}

absl::Status ChooseFormat(RenderOptions::Format format, RenderOptions& render) {
  if (render.format != RenderOptions::kText && render.format != format) {
    return InvalidArgument("give only one of --raw and --json");
  }
  render.format = format;
  return absl::OkStatus();
}

}  // namespace

std::vector<Option> ViewOptions::Describe() {
  using Value = const std::string&;
  std::vector<Option> options = {
      {"--task", "SELECTOR", "Show only these tasks, such as worker or ps,worker:0-3",
       [this](Value value) { return SelectTasks(value, request); }, /*repeatable=*/true},
      {"--host", "NAMES", "Show only the tasks on these hosts",
       [this](Value value) { return SelectHosts(value, request); }, /*repeatable=*/true},
      {"--attempt", "N", "Show only this attempt: a number from 0, or last (default: all)",
       [this](Value value) { return SelectAttempt(value, request); }},
      {"--stream", "NAME", "Show stdout, stderr or both",
       [this](Value value) { return SelectStream(value, *this); }},
      {"--grep", "RE", "Show only the lines that match, in RE2's syntax; (?i) ignores case",
       [this](Value value) { return SelectLines(value, request); }},
      {"--prefix", "task|host|both", "What to name before each line (default: task)",
       Store(render.prefix, ParseLinePrefix)},
  };
  for (Option& option : options) option.group = "Output";
  for (Option& option : DescribeFormat()) options.push_back(std::move(option));
  return options;
}

std::vector<Option> ViewOptions::DescribeFormat() {
  using Value = const std::string&;
  std::vector<Option> options = {
      {"--timestamps", "", "Put the time before each line", Store(render.timestamps)},
      {"--fold", "", "Show a line only once if several print it, as [worker:0-63] or [gpu[01-08]]",
       Store(render.fold)},
      {"--raw", "", "Give the bytes exactly as printed, with no prefix",
       [this](Value) { return ChooseFormat(RenderOptions::kRaw, render); }},
      {"--json", "", "Give one JSON object for each line",
       [this](Value) { return ChooseFormat(RenderOptions::kJson, render); }},
  };
  for (Option& option : options) option.group = "Output";
  return options;
}

Option ViewOptions::TailOption() {
  return {"-n,--tail", "N", "Start with each task's last N lines (default: all)",
          [this](const std::string& value) { return SelectTail(value, request); }};
}

Option ViewOptions::SinceOption() {
  return {"--since", "TIME", "Start at a time such as 10m, 14:30 or '2024-05-01 14:30'",
          [this](const std::string& value) { return SelectSince(value, request); }};
}

void ViewOptions::SetFollow(bool follow) {
  request.set_follow(follow);
  if (!follow) render.fold_window = absl::InfiniteDuration();
}

absl::Status ViewOptions::Check() const {
  if (render.format == RenderOptions::kRaw && (render.fold || render.timestamps)) {
    return InvalidArgument("--raw gives the bytes unchanged, so it cannot go with ",
                           render.fold ? "--fold" : "--timestamps", "; give one of them");
  }
  if (render.format == RenderOptions::kJson && render.fold) {
    return InvalidArgument(
        "--json gives one task's line in each object, so it cannot go with --fold; give one of "
        "them");
  }
  return absl::OkStatus();
}

absl::Status ViewOptions::Check(const v1::Shape& shape) const {
  RETURN_IF_ERROR(Check());
  if (request.tasks().empty()) return absl::OkStatus();
  v1::ReadLogsRequest tasks;
  *tasks.mutable_tasks() = request.tasks();
  v1::JobStatus job;
  *job.mutable_shape() = shape;
  return Annotate(CheckSelectors(tasks, job), "--task");
}

}  // namespace muster
