// The names of a job's rows. records.proto says what each holds.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace muster {

// Each follows "ID/".
inline constexpr char kJobRow[] = "job";
inline constexpr char kEndRow[] = "end";
inline constexpr char kLiveRows[] = "live/";
inline constexpr char kProgressRow[] = "live/progress";
inline constexpr char kSeatingRow[] = "live/seating";
inline constexpr char kMemberRows[] = "live/member/";
inline constexpr char kAttemptRows[] = "attempt/";
inline constexpr char kKeyRows[] = "attempt/key/";
inline constexpr char kRequestRows[] = "attempt/request/";
inline constexpr char kBarrierRows[] = "attempt/barrier/";

inline std::string RowKey(absl::string_view job_id, absl::string_view row) {
  return absl::StrCat(job_id, "/", row);
}
// For a row named by users' bytes.
inline std::string RowKey(absl::string_view job_id, absl::string_view rows,
                          absl::string_view name) {
  return absl::StrCat(job_id, "/", rows, absl::BytesToHexString(name));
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

// Calls visit(name, record) for each row that RowKey() named under `prefix`.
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
