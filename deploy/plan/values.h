// Parsers for the values that job options take. Each error quotes the value and shows a
// right one.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/agent/plan.pb.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Both ends are included.
struct Bounds {
  int least = 0;
  int most = 0;
};

absl::StatusOr<int> ParseNumber(absl::string_view text, int least, int most);
// Reads "4", "2-8" or "2:8", within 1 and `limit`.
absl::StatusOr<Bounds> ParseBounds(absl::string_view text, int limit);
// Reads bounds; or "2+", for which `most` is 0; or "0", for which both are.
absl::StatusOr<Bounds> ParseTaskCount(absl::string_view text);

// Returns the index of `text`, in upper or lower case, among `choices`.
absl::StatusOr<int> ParseChoice(absl::string_view text,
                                absl::Span<const absl::string_view> choices);
absl::StatusOr<v1::Role::Kind> ParseKind(absl::string_view text);
absl::StatusOr<v1::Role::Strategy> ParseStrategy(absl::string_view text);
// "none" gives an empty list.
absl::StatusOr<std::vector<std::string>> ParseFrameworks(absl::string_view text);
absl::StatusOr<std::vector<std::string>> ParseDeviceTypes(absl::string_view text);

// These return a duration in seconds. The second refuses 0, and the third reads "off" as 0.
absl::StatusOr<double> ParseSeconds(absl::string_view text);
absl::StatusOr<double> ParseTimeout(absl::string_view text);
absl::StatusOr<double> ParseTimeoutOrOff(absl::string_view text);
// Reads a size, or "off" as 0. A size under 1 KiB is taken for a forgotten unit.
absl::StatusOr<int64_t> ParseLimit(absl::string_view text);
// Does the same, but the least size is 1 MiB.
absl::StatusOr<int64_t> ParseMemory(absl::string_view text);

// Reads NAME=VALUE.
absl::StatusOr<Variable> ParseVariable(absl::string_view text);
// Reads a pair such as USR1=TERM.
absl::StatusOr<std::pair<int, int>> ParseSignalPair(absl::string_view text);
// Accepts an interface's name, or a CIDR block.
absl::StatusOr<std::string> ParseInterface(absl::string_view text);
// Accepts any text that is not blank.
absl::StatusOr<std::string> ParseText(absl::string_view text);

}  // namespace muster
