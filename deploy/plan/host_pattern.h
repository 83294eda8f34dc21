// Host names with ranges, as pdsh and Slurm write them: `rack[1-2]n[08-09,11]`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// The most bytes in all the names of a list, once its ranges are expanded.
inline constexpr int64_t kMostHostBytes = int64_t{16} << 20;

// Fails, naming the limit, if a list with so many entries and bytes is too large.
absl::Status CheckHostListSize(double entries, double bytes);

// Splits at each of the `separators` that is outside a pair of `brackets`, and drops empty pieces.
std::vector<absl::string_view> SplitOutsideBrackets(absl::string_view text,
                                                    absl::string_view separators,
                                                    absl::string_view brackets = "[]");

// Returns the names in order, with the last range varying fastest. A number is as wide
// as its range's first. More than `limit` names, or kMostHostBytes, are refused before any is made.
absl::StatusOr<std::vector<std::string>> ExpandHostPattern(absl::string_view pattern,
                                                           int64_t limit);

}  // namespace muster
