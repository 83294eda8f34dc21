#include "service/core/job/usage_recorder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/units.h"

namespace muster {
namespace {

using UsageSeries = v1::UsageHistory::Series;

constexpr int kMostUsageSteps = 256;
constexpr double kFirstUsageStepSeconds = 2;
// Samples come once in a step, until steps are longer than this.
constexpr absl::Duration kLongestSampleInterval = absl::Seconds(8);

// The readings of one quantity in one step.
struct Readings {
  static Readings At(const UsageSeries& series, int step) {
    if (step >= series.readings_size()) return {};
    return {series.readings(step), series.least(step), series.mean(step), series.most(step)};
  }

  // A value that no measurement can give is left out, since agents' reports are not trusted.
  void Add(double value) {
    constexpr double kLargest = 1e18;
    if (value >= 0 && value <= kLargest) Merge({1, value, value, value});
  }
  void Merge(const Readings& other) {
    if (other.count == 0) return;
    least = count == 0 ? other.least : std::min(least, other.least);
    most = std::max(most, other.most);
    count += other.count;
    mean += (other.mean - mean) * static_cast<double>(other.count) / static_cast<double>(count);
  }
  void AddTo(UsageSeries& series, int step) const {
    if (count == 0) return;
    Readings sum = At(series, step);
    sum.Merge(*this);
    const int size = std::max(series.readings_size(), step + 1);
    series.mutable_readings()->Resize(size, 0);
    for (auto* column : {series.mutable_least(), series.mutable_mean(), series.mutable_most()}) {
      column->Resize(size, 0);
    }
    series.set_readings(step, sum.count);
    series.set_least(step, static_cast<float>(sum.least));
    series.set_mean(step, static_cast<float>(sum.mean));
    series.set_most(step, static_cast<float>(sum.most));
  }

  int64_t count = 0;
  double least = 0;
  double mean = 0;
  double most = 0;
};

std::array<UsageSeries*, 4> AllSeries(v1::UsageHistory& history) {
  return {history.mutable_cpu_percent(), history.mutable_memory(), history.mutable_gpu_percent(),
          history.mutable_gpu_memory()};
}

void DoubleTheStep(v1::UsageHistory& history) {
  history.set_step_s(2 * history.step_s());
  for (UsageSeries* series : AllSeries(history)) {
    UsageSeries merged;
    for (int step = 0; step < series->readings_size(); ++step) {
      Readings::At(*series, step).AddTo(merged, step / 2);
    }
    *series = std::move(merged);
  }
}

bool IsWellFormed(const UsageSeries* series) {
  const int size = series->readings_size();
  return size <= kMostUsageSteps && series->least_size() == size && series->mean_size() == size &&
         series->most_size() == size;
}

}  // namespace

UsageRecorder::UsageRecorder(JobContext& context, const Lifecycle& lifecycle)
    : context_(context), lifecycle_(lifecycle) {
  ScheduleSample();
}

void UsageRecorder::Resume(v1::UsageHistory history) {
  if (history.step_s() >= kFirstUsageStepSeconds && std::isfinite(history.start_at()) &&
      std::ranges::all_of(AllSeries(history), IsWellFormed)) {
    history_ = std::move(history);
  }
}

// All jobs are sampled at the same instants, so that a server with many of them wakes no more
// often.
void UsageRecorder::ScheduleSample() {
  const absl::Duration interval =
      std::clamp(absl::Seconds(history_.step_s()), absl::Seconds(kFirstUsageStepSeconds),
                 kLongestSampleInterval);
  const absl::Time last =
      absl::UnixEpoch() + absl::Floor(context_.now() - absl::UnixEpoch(), interval);
  timer_.Set(last + interval, [this] {
    Sample();
    ScheduleSample();
  });
}

void UsageRecorder::Sample() {
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt == nullptr) return;
  Readings cpu_percent;
  Readings memory;
  Readings gpu_percent;
  Readings gpu_memory;
  for (const Task& task : attempt->tasks()) {
    // A task that has no memory has not been measured yet.
    if (task.exited() || task.state.memory() == 0) continue;
    cpu_percent.Add(task.state.cpu_percent());
    memory.Add(static_cast<double>(task.state.memory()));
    if (!task.state.has_gpu_use()) continue;
    gpu_percent.Add(task.state.gpu_use().percent());
    gpu_memory.Add(static_cast<double>(task.state.gpu_use().memory()));
  }
  if (memory.count == 0) return;

  const double now_at = ToSeconds(context_.now());
  if (history_.step_s() == 0) {
    // Samples then fall in the middle of the first steps, where a late timer moves none to the
    // next.
    history_.set_start_at(now_at - kFirstUsageStepSeconds / 2);
    history_.set_step_s(kFirstUsageStepSeconds);
  }
  // The wall clock may have been set back between two servers.
  const double elapsed_s = std::max(now_at - history_.start_at(), 0.0);
  while (elapsed_s >= kMostUsageSteps * history_.step_s()) DoubleTheStep(history_);
  const int step = static_cast<int>(elapsed_s / history_.step_s());
  cpu_percent.AddTo(*history_.mutable_cpu_percent(), step);
  memory.AddTo(*history_.mutable_memory(), step);
  gpu_percent.AddTo(*history_.mutable_gpu_percent(), step);
  gpu_memory.AddTo(*history_.mutable_gpu_memory(), step);
}

}  // namespace muster
