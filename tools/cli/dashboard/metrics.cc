#include "tools/cli/dashboard/metrics.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "proto/methods.h"

namespace muster {
namespace {

// A source that is only away, like a server that restarts, must not be counted again on its return.
constexpr absl::Duration kRememberSourcesFor = absl::Hours(6);

constexpr std::array kJobStates = {"gathering", "initializing", "running", "stopping",
                                   "succeeded", "failed",       "stopped", "lost"};

std::string MetricState(const v1::JobStatus& job) {
  if (job.verdict().cause() == v1::Verdict::SERVER_LOST) return "lost";
  return absl::AsciiStrToLower(job.has_verdict() ? v1::Verdict::Result_Name(job.verdict().result())
                                                 : v1::JobStatus::Phase_Name(job.phase()));
}

// Something that grows over a job's life. Rows that differ only in their labels are neighbours.
struct JobFigure {
  const char* name;
  const char* labels;
  const char* help;
  double (*of)(const v1::JobStatus& job);
};

constexpr char kEndedHelp[] = "Jobs that have ended";
constexpr char kLostTimeHelp[] = "Time that jobs have lost between a fault and running again";
using MeasuredJob = const v1::JobStatus&;
constexpr JobFigure kJobFigures[] = {
    {"restarts", "", "Restarts of jobs", [](MeasuredJob job) -> double { return job.restarts(); }},
    {"hosts_lost", "", "Hosts that jobs have lost",
     [](MeasuredJob job) -> double { return job.counters().hosts_lost(); }},
    {"hangs", "", "Hangs that were announced or timed out",
     [](MeasuredJob job) -> double { return job.counters().hangs(); }},
    {"log_bytes", "", "Output of tasks that has reached a server",
     [](MeasuredJob job) { return static_cast<double>(job.counters().log_bytes()); }},
    {"lost_seconds", R"(reason="detecting")", kLostTimeHelp,
     [](MeasuredJob job) { return job.time().detecting_s(); }},
    {"lost_seconds", R"(reason="waiting")", kLostTimeHelp,
     [](MeasuredJob job) { return job.time().waiting_s(); }},
    {"lost_seconds", R"(reason="restarting")", kLostTimeHelp,
     [](MeasuredJob job) { return job.time().restarting_s(); }},
    {"jobs_ended", R"(result="succeeded")", kEndedHelp,
     [](MeasuredJob job) -> double { return MetricState(job) == "succeeded"; }},
    {"jobs_ended", R"(result="failed")", kEndedHelp,
     [](MeasuredJob job) -> double { return MetricState(job) == "failed"; }},
    {"jobs_ended", R"(result="stopped")", kEndedHelp,
     [](MeasuredJob job) -> double { return MetricState(job) == "stopped"; }},
    {"jobs_ended", R"(result="lost")", kEndedHelp,
     [](MeasuredJob job) -> double { return MetricState(job) == "lost"; }},
};

// Writes samples, and before the first of each family its help and type.
class MetricsText {
 public:
  void Family(absl::string_view name, absl::string_view type, absl::string_view help) {
    if (family_ == absl::StrCat("muster_", name)) return;
    family_ = absl::StrCat("muster_", name);
    absl::StrAppend(&text_, "# HELP ", family_, " ", help, "\n# TYPE ", family_, " ", type, "\n");
  }
  void Sample(absl::string_view labels, double value, absl::string_view suffix = "") {
    absl::StrAppend(&text_, family_, suffix);
    if (!labels.empty()) absl::StrAppend(&text_, "{", labels, "}");
    absl::StrAppendFormat(&text_, " %.15g\n", value);
  }
  const std::string& text() const { return text_; }

 private:
  std::string family_;
  std::string text_;
};

std::string MetricLabel(absl::string_view name, const absl::AlphaNum& value) {
  return absl::StrCat(name, "=\"", value, "\"");
}

template <typename Item, typename Figure>
double SumOver(const std::vector<Item>& items, Figure figure) {
  double sum = 0;
  for (const Item& item : items) sum += static_cast<double>(figure(item));
  return sum;
}

std::string FormatUp(bool up) {
  MetricsText out;
  out.Family("up", "gauge", "Whether the jobs could be listed.");
  out.Sample("", up ? 1 : 0);
  return out.text();
}

std::string FormatJobGauges(const std::vector<v1::JobStatus>& jobs) {
  MetricsText out;
  out.Family("jobs", "gauge", "Stored jobs, by state.");
  std::map<std::string, int> by_state;
  for (const v1::JobStatus& job : jobs) ++by_state[MetricState(job)];
  for (const char* state : kJobStates) out.Sample(MetricLabel("state", state), by_state[state]);

  out.Family("jobs_hung", "gauge", "Jobs that make no progress now.");
  out.Sample("", SumOver(jobs, [](MeasuredJob job) { return job.has_hang(); }));

  out.Family("tasks", "gauge", "The workers and services of live jobs, by state.");
  out.Sample(MetricLabel("state", "unplaced"), SumOver(jobs, [](MeasuredJob job) {
               return job.phase() == v1::JobStatus::GATHERING ? job.tasks_wanted() : 0;
             }));
  const google::protobuf::Descriptor& states = *v1::TaskCounts::descriptor();
  for (int i = 0; i < states.field_count(); ++i) {
    out.Sample(MetricLabel("state", states.field(i)->name()), SumOver(jobs, [&](MeasuredJob job) {
                 return v1::TaskCounts::GetReflection()->GetInt32(job.task_counts(),
                                                                  states.field(i));
               }));
  }

  for (const JobFigure& figure : kJobFigures) {
    if (figure.help == kEndedHelp) continue;  // muster_jobs has these.
    out.Family(absl::StrCat("stored_", figure.name), "gauge",
               absl::StrCat(figure.help, ", over all stored jobs."));
    out.Sample(figure.labels, SumOver(jobs, figure.of));
  }
  return out.text();
}

std::string FormatServerGauges(const std::vector<v1::ServerStats>& servers) {
  MetricsText out;
  const auto by_kind = [&](auto figure) {
    for (const bool standing : {true, false}) {
      out.Sample(MetricLabel("kind", standing ? "standing" : "embedded"),
                 SumOver(servers, [&](const v1::ServerStats& server) {
                   return server.standing() == standing ? figure(server) : 0;
                 }));
    }
  };
  out.Family("servers", "gauge", "Servers that have answered.");
  by_kind([](const v1::ServerStats&) { return 1; });
  out.Family("server_memory_bytes", "gauge", "The resident memory of those servers' processes.");
  by_kind([](const v1::ServerStats& server) { return server.memory(); });
  return out.text();
}

bool IsKnownMethod(absl::string_view name) {
  return std::apply([&](auto... methods) { return ((methods.name == name) || ...); },
                    rpc::kAllMethods);
}

}  // namespace

void GrowthCounter::Observe(const std::string& source, const std::vector<double>& figures,
                            bool is_past) {
  Source& known = sources_[source];
  known.observed_at = MonotonicNow();
  known.highest.resize(figures.size());
  totals_.resize(figures.size());
  for (size_t i = 0; i < figures.size(); ++i) {
    if (figures[i] > known.highest[i]) {
      if (!is_past) totals_[i] += figures[i] - known.highest[i];
      known.highest[i] = figures[i];
    }
  }
}

void GrowthCounter::DropOldSources() {
  const absl::Time oldest = MonotonicNow() - kRememberSourcesFor;
  absl::erase_if(sources_, [&](const auto& source) { return source.second.observed_at < oldest; });
}

std::string Metrics::Format(const std::vector<v1::JobStatus>& jobs,
                            const std::vector<v1::ServerStats>& servers) {
  std::vector<double> figures(std::size(kJobFigures));
  for (const v1::JobStatus& job : jobs) {
    std::ranges::transform(kJobFigures, figures.begin(),
                           [&](const JobFigure& figure) { return figure.of(job); });
    jobs_.Observe(job.id(), figures, /*is_past=*/!started_);
  }
  for (const v1::ServerStats& server : servers) ObserveLatencies(server);
  started_ = true;
  jobs_.DropOldSources();
  for (auto& [method, counter] : latencies_) counter.DropOldSources();
  return absl::StrCat(FormatUp(true), FormatJobGauges(jobs), FormatServerGauges(servers),
                      FormatCounters(), FormatLatencies());
}

std::string Metrics::FormatUnreachable() const {
  return absl::StrCat(FormatUp(false), FormatCounters(), FormatLatencies());
}

void Metrics::ObserveLatencies(const v1::ServerStats& server) {
  const auto& bounds = server.bucket_bounds_s();
  if (bucket_bounds_s_.empty()) bucket_bounds_s_.assign(bounds.begin(), bounds.end());
  if (!std::ranges::equal(bounds, bucket_bounds_s_)) return;
  for (const v1::ServerStats::Latency& latency : server.latencies()) {
    if (!IsKnownMethod(latency.method()) || latency.buckets_size() != bounds.size() + 1) continue;
    std::vector<double> figures(latency.buckets().begin(), latency.buckets().end());
    figures.push_back(latency.total_s());
    latencies_[latency.method()].Observe(server.instance(), figures, /*is_past=*/!started_);
  }
}

std::string Metrics::FormatCounters() const {
  MetricsText out;
  for (size_t i = 0; i < std::size(kJobFigures); ++i) {
    const JobFigure& figure = kJobFigures[i];
    out.Family(absl::StrCat(figure.name, "_total"), "counter",
               absl::StrCat(figure.help, ", since the dashboard started."));
    out.Sample(figure.labels, jobs_.total(i));
  }
  return out.text();
}

std::string Metrics::FormatLatencies() const {
  MetricsText out;
  const size_t bounds = bucket_bounds_s_.size();
  for (const auto& [name, counter] : latencies_) {
    out.Family("call_duration_seconds", "histogram",
               "How long servers took to answer unary calls, of which some block by design.");
    const std::string method = MetricLabel("method", name);
    double calls = 0;
    for (size_t i = 0; i <= bounds; ++i) {
      calls += counter.total(i);
      const std::string bound =
          i < bounds ? MetricLabel("le", bucket_bounds_s_[i]) : MetricLabel("le", "+Inf");
      out.Sample(absl::StrCat(method, ",", bound), calls, "_bucket");
    }
    out.Sample(method, counter.total(bounds + 1), "_sum");
    out.Sample(method, calls, "_count");
  }
  return out.text();
}

}  // namespace muster
