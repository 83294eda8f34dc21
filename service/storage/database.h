#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "service/core/effects.h"

struct sqlite3;
struct sqlite3_stmt;

namespace muster {

// Keeps the standing server's rows in one SQLite table. Use it from one thread at a time.
//
// SQLite checks neither its pages nor that its write-ahead log is whole: it takes
// a damaged log for a torn one, and drops the rest in silence. So each row has a
// checksum, and a file beside the database counts the commits that must be in it.
class Database final : public StoredRows {
 public:
  // Makes the database if there is none, checks all of it, and brings one of an earlier version up
  // to date. Fails with DATA_LOSS if anything that Commit() acknowledged is wrong or missing.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path);

  // Returns those that there were when the database was opened.
  std::vector<std::string> JobIds() override { return {job_ids_.begin(), job_ids_.end()}; }
  absl::StatusOr<std::vector<Row>> Read(const RowRange& range) override;
  absl::StatusOr<int64_t> Measure(const RowRange& range) override;
  // Returns how many rows there were when the database was opened.
  int64_t rows_at_open() const { return rows_at_open_; }

  // Applies all writes or none, and returns once they would survive a power cut. After
  // a failure, such as a full disk, it may be called again.
  absl::Status Commit(const std::vector<Write>& writes);
  // Commits the erasure of all the job's rows. JobIds() leaves the job out even if that fails.
  absl::Status RemoveJob(const std::string& id);

 private:
  struct Closer {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;

  Database() = default;
  absl::Status SetUp(const std::string& path);
  absl::Status CheckRows();
  absl::Status MigrateFromVersion1();
  absl::Status MoveValueOutOfKeyRow(const std::string& row);
  absl::Status CheckCommitCount(const std::string& path);
  absl::Status Apply(const Write& write);
  // Runs `work` in one transaction, and undoes it if anything fails.
  absl::Status Transact(const std::function<absl::Status()>& work);

  absl::Status Check(int result) const;
  absl::Status Execute(const char* sql);
  absl::StatusOr<Statement> Prepare(const std::string& sql);
  // Returns the first column of the first row.
  absl::StatusOr<std::string> QueryValue(const char* sql);

  std::unique_ptr<sqlite3, Closer> handle_;
  Statement put_;
  Statement erase_;
  Statement read_;
  Statement measure_;
  bool is_version1_ = false;
  std::set<std::string> job_ids_;
  int64_t rows_at_open_ = 0;
  Fd count_file_;
  uint64_t commits_ = 0;
};

}  // namespace muster
