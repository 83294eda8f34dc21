// The names of a job's rows. records.proto says what each holds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "service/core/effects.h"

namespace muster {

// In the database, each name follows "ID/". The names are part of the stored format.
inline constexpr char kJobRow[] = "job";
inline constexpr char kEndRow[] = "end";
inline constexpr char kLiveRows[] = "live/";
inline constexpr char kProgressRow[] = "live/progress";
inline constexpr char kPlacementRow[] = "live/seating";
inline constexpr char kMemberRows[] = "live/member/";
inline constexpr char kAttemptRows[] = "attempt/";
inline constexpr char kKeyRows[] = "attempt/key/";
inline constexpr char kRequestRows[] = "attempt/request/";
inline constexpr char kBarrierRows[] = "attempt/barrier/";
// These sort after an attempt's other rows, so that those can be read as one range.
inline constexpr char kValueRows[] = "attempt/value/";
inline constexpr char kGrantRows[] = "grant/";

// A longer value is not in its key's row, but in rows of its own.
inline constexpr int64_t kLargestInlineValue = 4 * kKiB;

// The row for a key, request or barrier, whose `name` may hold any bytes.
inline std::string NamedRow(absl::string_view rows, absl::string_view name) {
  return absl::StrCat(rows, absl::BytesToHexString(name));
}

// Returns the prefix of the rows that hold a key's large value.
inline std::string ValueRows(absl::string_view key) { return NamedRow(kValueRows, key) + "/"; }

// Returns the writes that store `value` from `offset` on, in rows whose whole keys start with
// `prefix`. No row is large, so the database never copies much at once.
inline std::vector<Write> ValueWrites(absl::string_view prefix, const absl::Cord& value,
                                      size_t offset) {
  std::vector<Write> writes;
  for (; offset < value.size(); offset += kMiB) {
    writes.push_back({.row = {.key = absl::StrCat(prefix, absl::Dec(offset, absl::kZeroPad10))},
                      .shared = value.Subcord(offset, kMiB)});
  }
  return writes;
}

// Returns the range of the rows whose whole keys start with `prefix`, which ends in ASCII.
inline RowRange PrefixRange(const std::string& prefix) {
  RowRange range = {prefix, prefix};
  ++range.end.back();
  return range;
}

// One job's rows, by what follows "ID/".
using JobRows = std::map<std::string, std::string>;

inline void AddJobRows(std::vector<Row> rows, JobRows& job_rows) {
  for (Row& row : rows) job_rows[row.key.substr(row.key.find('/') + 1)] = std::move(row.value);
}

inline absl::Status DamagedRow(absl::string_view row) {
  return absl::DataLossError(absl::StrCat("its row ", row, " is missing or damaged"));
}

template <typename Record>
absl::Status ReadRow(const JobRows& rows, const std::string& row, Record& record) {
  const auto found = rows.find(row);
  return found != rows.end() && record.ParseFromString(found->second) ? absl::OkStatus()
                                                                      : DamagedRow(row);
}

// Calls visit(name, record) for each row that NamedRow() named under `prefix`.
template <typename Record, typename Visit>
absl::Status ReadNamedRows(const JobRows& rows, const std::string& prefix, Visit visit) {
  for (auto row = rows.lower_bound(prefix);
       row != rows.end() && absl::StartsWith(row->first, prefix); ++row) {
    Record record;
    if (!record.ParseFromString(row->second)) return DamagedRow(row->first);
    visit(absl::HexStringToBytes(row->first.substr(prefix.size())), std::move(record));
  }
  return absl::OkStatus();
}

}  // namespace muster
