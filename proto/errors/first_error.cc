#include "proto/errors/first_error.h"

#include <algorithm>
#include <utility>

#include "base/units.h"

namespace muster {
namespace {

using Errors = std::vector<PrintedError>;

// A task has survived what it printed this long before its last error. PyTorch pauses for a minute
// between a watchdog's time-out and the abort.
constexpr absl::Duration kLongestDeath = absl::Minutes(2);
// A script may catch an exception at its top level. It did, if its next error comes this much
// later.
constexpr absl::Duration kSurvivedAfter = absl::Seconds(2);
// An error of the task's own does not follow from trouble with a peer that lies this far back.
constexpr absl::Duration kPeerErrorOutlivedAfter = absl::Seconds(30);

bool HasTrait(const PrintedError& printed, ErrorPattern::Trait trait) {
  return (printed.traits & trait) != 0;
}

// Moves the errors with the trait out of `errors`.
Errors TakeWithTrait(Errors& errors, ErrorPattern::Trait trait) {
  const auto taken =
      std::stable_partition(errors.begin(), errors.end(),
                            [&](const PrintedError& printed) { return !HasTrait(printed, trait); });
  Errors result(std::make_move_iterator(taken), std::make_move_iterator(errors.end()));
  errors.erase(taken, errors.end());
  return result;
}

// `errors` holds no echoes, and is not empty. With `several_workers`, one worker's error may have
// caused another's, whichever was printed first.
PrintedError ChooseCause(const Errors& errors, bool several_workers) {
  const PrintedError& last = errors.back();
  const auto own = std::ranges::find_if(errors, [&](const PrintedError& printed) {
    if (printed.error.kind() != v1::TaskError::OWN || printed.error.caught()) return false;
    return several_workers || !printed.rank_prefix.empty() || last.at - printed.at < kSurvivedAfter;
  });
  const auto peer = std::ranges::find_if(errors, ConcernsPeer, &PrintedError::error);
  if (own == errors.end()) return peer == errors.end() ? last : *peer;
  if (peer == errors.end()) {
    // Of one process's tracebacks only the last can have ended it.
    const bool may_be_caught = own->reaches_top && own->rank_prefix.empty() && !several_workers;
    return may_be_caught && last.reaches_top ? last : *own;
  }
  if (own < peer || several_workers) return *own;
  if (HasTrait(*peer, ErrorPattern::kFatal) || !peer->rank_prefix.empty()) return *peer;
  PrintedError cause = *own;
  if (own->at - peer->at < kPeerErrorOutlivedAfter) {
    cause.error.set_kind(v1::TaskError::AFTER_PEER_ERROR);
  }
  return cause;
}

}  // namespace

v1::TaskError FindFirstError(const std::vector<PrintedText>& streams, absl::Time now,
                             const UserPatterns& user_patterns) {
  Errors errors;
  for (const PrintedText& stream : streams) {
    std::ranges::move(FindPrintedErrors(stream, user_patterns), std::back_inserter(errors));
  }
  std::ranges::stable_sort(errors, {}, &PrintedError::at);
  const bool several_workers = std::ranges::any_of(errors, [](const PrintedError& printed) {
    return HasTrait(printed, ErrorPattern::kFromLauncher);
  });
  const Errors host_faults = TakeWithTrait(errors, ErrorPattern::kHostFault);
  Errors echoes = TakeWithTrait(errors, ErrorPattern::kEcho);

  // A process may linger for long after an exception that nothing caught.
  const bool lingered =
      !errors.empty() && (errors.back().reaches_top || !errors.back().rank_prefix.empty());
  const absl::Time since = (lingered ? errors.back().at : now) - kLongestDeath;
  std::erase_if(errors, [&](const PrintedError& printed) { return printed.at < since; });
  std::erase_if(echoes, [&](const PrintedError& printed) { return printed.at < since; });

  PrintedError cause;
  if (!errors.empty()) cause = ChooseCause(errors, several_workers);
  // An echo says more than an error that the program caught, unless it is only a launcher's.
  if (!echoes.empty() &&
      (errors.empty() || (cause.error.kind() == v1::TaskError::OWN && cause.error.caught() &&
                          !HasTrait(echoes[0], ErrorPattern::kFromLauncher)))) {
    cause = echoes[0];
  }
  if (cause.error.kind() != v1::TaskError::NONE) cause.error.set_printed_at(ToSeconds(cause.at));
  if (!host_faults.empty() && host_faults.back().at >= since) {
    cause.error.set_host_fault(host_faults.back().error.message());
  }
  return std::move(cause.error);
}

v1::TaskError FindFirstError(std::string text) {
  return FindFirstError({{.text = std::move(text)}}, absl::UnixEpoch(), {});
}

bool ConcernsPeer(const v1::TaskError& error) {
  return error.kind() != v1::TaskError::NONE && error.kind() != v1::TaskError::OWN;
}

}  // namespace muster
