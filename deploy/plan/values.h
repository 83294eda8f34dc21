// The values that job options take. Each error quotes the value and shows a
// right one.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/agent/plan.pb.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Both ends are included.
struct Bounds {
  int least = 0;
  int most = 0;
};

absl::StatusOr<int> ParseNumber(absl::string_view text, int least, int most);
// "4", "2-8" or "2:8", within 1 and `limit`.
absl::StatusOr<Bounds> ParseBounds(absl::string_view text, int limit);
// As bounds; or "2+", which has no most; or "0", which has neither and means none.
absl::StatusOr<Bounds> ParseTaskCount(absl::string_view text);

// The place of `text`, in any case, among `choices`.
absl::StatusOr<int> ParseChoice(absl::string_view text,
                                const std::vector<absl::string_view>& choices);
absl::StatusOr<v1::Role::Kind> ParseKind(absl::string_view text);
absl::StatusOr<v1::Role::Strategy> ParseStrategy(absl::string_view text);
// "none" gives an empty list.
absl::StatusOr<std::vector<std::string>> ParseFrameworks(absl::string_view text);
absl::StatusOr<std::vector<std::string>> ParseDeviceTypes(absl::string_view text);

// A duration in seconds; one above 0; and one for which "off" is 0.
absl::StatusOr<double> ParseSeconds(absl::string_view text);
absl::StatusOr<double> ParseTimeout(absl::string_view text);
absl::StatusOr<double> ParseTimeoutOrOff(absl::string_view text);
// "off" is 0. A size under 1 KiB is taken for a forgotten unit.
absl::StatusOr<int64_t> ParseLimit(absl::string_view text);
// As a limit, but from 1 MiB.
absl::StatusOr<int64_t> ParseMemory(absl::string_view text);

// NAME=VALUE.
absl::StatusOr<Variable> ParseVariable(absl::string_view text);
// USR1=TERM.
absl::StatusOr<std::pair<int, int>> ParseSignalPair(absl::string_view text);
// An interface's name, or a CIDR block.
absl::StatusOr<std::string> ParseInterface(absl::string_view text);
// Any text but the empty one.
absl::StatusOr<std::string> ParseText(absl::string_view text);

}  // namespace muster
