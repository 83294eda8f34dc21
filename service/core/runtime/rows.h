// The names of a job's rows. records.proto says what each holds.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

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

// The row for a key, request or barrier, whose `name` may hold any bytes.
inline std::string NamedRow(absl::string_view rows, absl::string_view name) {
  return absl::StrCat(rows, absl::BytesToHexString(name));
}

// One job's rows, by what follows "ID/".
using JobRows = std::map<std::string, std::string>;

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
