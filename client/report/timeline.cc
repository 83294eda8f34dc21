#include "client/report/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/report/median.h"
#include "client/report/table.h"
#include "client/report/time_account.h"

namespace muster {
namespace {

enum Stage { kLaunch, kRendezvous, kInit, kHeld, kCommand, kFinalizer, kStages };

struct StageInfo {
  const char* name;
  char mark;
  // Whether the host works in this stage, and does not wait for others.
  bool working;
};
constexpr std::array<StageInfo, kStages> kStageInfo = {{{"launch", 'L', true},
                                                        {"rendezvous", '.', false},
                                                        {"init", 'i', true},
                                                        {"held", '.', false},
                                                        {"command", '#', true},
                                                        {"finalizer", 'f', true}}};

constexpr int kUsualLanes = 16;
constexpr int kFigureColumns = 47;
constexpr absl::string_view kCutMark = "###~###";
// A straggler took this much longer than the median host, and at least half as long again.
constexpr double kLeastLagSeconds = 0.1;

// One host's way through the attempt, in seconds since the attempt began.
struct Lane {
  std::string host;
  // When its last task left each stage, or now if that is still to come.
  std::array<double, kStages> ends = {};
  // The stage in which it lagged most behind the median host, and by how much.
  int worst = kLaunch;
  double lag = 0;

  double Start(int stage) const { return stage == 0 ? 0 : ends[stage - 1]; }
  double Length(int stage) const { return ends[stage] - Start(stage); }
};

void AddTask(const v1::TaskState& state, double placed, double now, Lane& lane) {
  const std::array times = {state.ready_s(), state.running_s(), state.exited_s(), state.ended_s()};
  for (int i = 0; i < std::ssize(times); ++i) {
    // A phase that was skipped took no time.
    const bool passed = state.phase() >= v1::TaskState::READY + i;
    double& end = lane.ends[kInit + i];
    end = std::max(end, passed ? placed + times[i] : now);
  }
}

std::vector<Lane> MakeLanes(const v1::JobStatus& job) {
  const double now = (job.has_verdict() ? job.ended_at() : job.now_at()) - job.attempt_at();
  const double placed = job.placed_at() > 0 ? job.placed_at() - job.attempt_at() : now;
  std::vector<Lane> lanes;
  for (const v1::HostStatus& host : job.hosts()) {
    const double registered =
        host.registered_at() > 0 ? host.registered_at() - job.attempt_at() : now;
    lanes.push_back({.host = host.name(), .ends = {registered, placed}});
  }
  std::vector<bool> used(lanes.size(), job.placed_at() == 0);
  for (const v1::TaskStatus& task : job.tasks()) {
    const auto host = static_cast<size_t>(task.host_index());
    if (task.host().empty() || host >= lanes.size()) continue;
    used[host] = true;
    AddTask(task.state(), placed, now, lanes[host]);
  }
  std::vector<Lane> at_work;
  for (size_t host = 0; host < lanes.size(); ++host) {
    if (!used[host]) continue;
    Lane& lane = at_work.emplace_back(lanes[host]);
    for (int stage = 0; stage < kStages; ++stage) {
      lane.ends[stage] = std::max(std::min(lane.ends[stage], now), lane.Start(stage));
    }
  }
  return at_work;
}

void FindLags(std::vector<Lane>& lanes) {
  for (int stage = 0; stage < kStages; ++stage) {
    if (!kStageInfo[stage].working) continue;
    std::vector<double> lengths;
    lengths.reserve(lanes.size());
    for (const Lane& lane : lanes) lengths.push_back(lane.Length(stage));
    const double usual = Median(lengths);
    for (Lane& lane : lanes) {
      const double lag = lane.Length(stage) - usual;
      if (lag <= std::max({kLeastLagSeconds, usual / 2, lane.lag})) continue;
      lane.worst = stage;
      lane.lag = lag;
    }
  }
}

// Maps times to columns. Hours in which every host ran its command would leave
// no room for the seconds before and after, so most of them are cut out.
class TimeAxis {
 public:
  TimeAxis(const std::vector<Lane>& lanes, int width) : cut_end_(lanes[0].ends[kCommand]) {
    double total = 0;
    for (const Lane& lane : lanes) {
      total = std::max(total, lane.ends[kFinalizer]);
      cut_start_ = std::max(cut_start_, lane.Start(kCommand));
      cut_end_ = std::min(cut_end_, lane.ends[kCommand]);
    }
    if (cut_end_ - cut_start_ <= total * 2 / 3) cut_start_ = cut_end_ = total;
    const double kept = total - cut();
    scale_ = kept > 0 ? (width - (cut() > 0 ? std::ssize(kCutMark) : 0.0)) / kept : 0;
  }

  double cut() const { return cut_end_ - cut_start_; }

  std::string Draw(const Lane& lane) const {
    std::string bar;
    for (int stage = 0; stage < kStages; ++stage) {
      const double end = lane.ends[stage] - (stage >= kCommand ? cut() : 0);
      bar.resize(std::max(Column(end), bar.size()), kStageInfo[stage].mark);
    }
    if (cut() > 0) bar.insert(std::min(Column(cut_start_), bar.size()), std::string(kCutMark));
    return bar;
  }

 private:
  size_t Column(double seconds) const { return std::lround(seconds * scale_); }

  double cut_start_ = 0;
  double cut_end_;
  double scale_;
};

std::vector<Cell> LaneRow(const Lane& lane, const TimeAxis& axis) {
  std::vector<Cell> row = {{lane.host, lane.lag > 0 ? Tone::kWarning : Tone::kPlain}};
  for (const Stage stage : {kLaunch, kRendezvous, kInit, kCommand, kFinalizer}) {
    const bool lagged = lane.lag > 0 && lane.worst == stage;
    row.emplace_back(FormatSpan(lane.Length(stage)), lagged ? Tone::kWarning : Tone::kPlain);
  }
  row.emplace_back(axis.Draw(lane), row[0].tone);
  return row;
}

}  // namespace

std::string FormatTimeline(const v1::JobStatus& job, bool all, const Style& style) {
  std::vector<Lane> lanes = MakeLanes(job);
  if (lanes.empty()) return "No host has taken part yet.\n";
  FindLags(lanes);
  const auto slower = [](const Lane& a, const Lane& b) { return a.lag > b.lag; };
  const Lane slowest = *std::min_element(lanes.begin(), lanes.end(), slower);
  int name_width = TextWidth("HOST");
  for (const Lane& lane : lanes) name_width = std::max(name_width, TextWidth(lane.host));
  const int room = (style.columns > 0 ? style.columns : 100) - name_width - kFigureColumns - 1;
  const TimeAxis axis(lanes, std::clamp(room, 20, 80));

  const int64_t left_out = all ? 0 : std::max<int64_t>(std::ssize(lanes) - kUsualLanes, 0);
  if (left_out > 0) std::stable_sort(lanes.begin(), lanes.end(), slower);
  lanes.resize(lanes.size() - left_out);
  Table table({"HOST", "LAUNCH", "RENDEZVOUS", "INIT", "COMMAND", "FINALIZER", "TIMELINE"});
  for (const Lane& lane : lanes) table.Add(LaneRow(lane, axis));

  std::string text = "\n" + table.Format(style);
  if (left_out > 0) absl::StrAppend(&text, AndMore(left_out, "host"), ", which --all draws\n");
  std::string legend = "L launch  . waiting  i init  # command  f finalizer";
  if (axis.cut() > 0) absl::StrAppend(&legend, "  ~ ", FormatSpan(axis.cut()), " not drawn");
  absl::StrAppend(&text, "\n", style.Paint(Tone::kFaint, legend), "\n");
  if (slowest.lag == 0) return text;
  return absl::StrCat(text, "slowest: ", OneLine(slowest.host), " spent ",
                      FormatSpan(slowest.Length(slowest.worst)), " in ",
                      kStageInfo[slowest.worst].name, ", ", FormatSpan(slowest.lag),
                      " more than the median host\n");
}

}  // namespace muster
