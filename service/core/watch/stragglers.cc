#include "service/core/watch/stragglers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace muster {
namespace {

constexpr int kFewestPeriods = 4;
// A task that costs the others less than this share of their time is not worth a note.
constexpr double kSmallestGap = 0.12;
// The chance that sampling noise alone names some task of an even job, at one look.
constexpr double kFalseAlarmChance = 1e-3;

// Of two middle values it returns the higher, so that one of two tasks is compared with the other.
double UpperMedian(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// Returns the mean without the two longest waits, which a checkpoint or an evaluation may explain.
double UsualShare(const v1::WaitHistory& history) {
  std::vector<double> shares(history.shares().begin(), history.shares().end());
  std::ranges::sort(shares);
  shares.resize(std::max<size_t>(shares.size() - 2, 2));
  return std::accumulate(shares.begin(), shares.end(), 0.0) / shares.size();
}

double MeanShare(const v1::WaitHistory& history) {
  return std::accumulate(history.shares().begin(), history.shares().end(), 0.0) /
         history.shares_size();
}

}  // namespace

std::vector<int> FindStragglers(const std::vector<const v1::WaitHistory*>& histories) {
  std::vector<int> known;
  std::vector<double> means;
  std::vector<double> usual_periods;
  for (int i = 0; i < std::ssize(histories); ++i) {
    const v1::WaitHistory& history = *histories[i];
    if (history.shares_size() < kFewestPeriods || history.samples() <= 0) continue;
    if (!std::isfinite(MeanShare(history))) continue;
    known.push_back(i);
    means.push_back(MeanShare(history));
    usual_periods.push_back(UsualShare(history));
  }
  if (known.size() < 2) return {};

  const double usual_mean = UpperMedian(means);
  const double usual_period = UpperMedian(usual_periods);
  // A normal variable passes this many standard deviations with less than the chance above.
  const double deviations = std::sqrt(2 * std::log(known.size() / kFalseAlarmChance));
  std::vector<int> stragglers;
  for (size_t i = 0; i < known.size(); ++i) {
    const v1::WaitHistory& history = *histories[known[i]];
    const double share = (usual_mean + means[i]) / 2;
    // The median is noisy too, the less so the more tasks there are.
    const double variance = share * (1 - share) / history.samples() * (1 + 2.0 / known.size());
    const double gap = usual_mean - means[i];
    const bool steady = *std::ranges::max_element(history.shares()) < usual_period &&
                        usual_period - means[i] >= kSmallestGap;
    if (steady && gap >= std::max(kSmallestGap, deviations * std::sqrt(variance))) {
      stragglers.push_back(known[i]);
    }
  }
  return stragglers;
}

}  // namespace muster
