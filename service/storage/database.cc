#include "service/storage/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "service/core/records.pb.h"
#include "service/core/runtime/rows.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// The core has no empty key, so that row is free to count the commits.
constexpr char kCommitCountKey[] = "";

uint32_t RowChecksum(absl::string_view key, absl::string_view value) {
  return Checksum(value, Checksum(key));
}

// The bytes last until the statement's next step.
absl::string_view ColumnBytes(sqlite3_stmt* statement, int column) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  if (bytes == nullptr) return "";
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement, column))};
}

absl::Status DamagedKey(absl::string_view key) {
  return absl::DataLossError(absl::StrCat("the row ", Quoted(key), " is damaged"));
}

// The statement's columns are a row's key, value and checksum.
absl::Status CheckCurrentRow(sqlite3_stmt* statement) {
  const absl::string_view key = ColumnBytes(statement, 0);
  const bool whole =
      RowChecksum(key, ColumnBytes(statement, 1)) == sqlite3_column_int64(statement, 2);
  return whole ? absl::OkStatus() : DamagedKey(key);
}

void BindBytes(sqlite3_stmt* statement, int place, const std::string& bytes) {
  sqlite3_bind_blob64(statement, place, bytes.data(), bytes.size(), SQLITE_STATIC);
}

// Returns the first key after those that `write` erases, or nothing if there is no such key.
std::string ErasedUpTo(const Write& write) {
  std::string end = write.row.key;
  if (write.kind == Write::kErase) return end + '\0';
  while (!end.empty() && end.back() == '\xff') end.pop_back();
  if (!end.empty()) ++end.back();
  return end;
}

}  // namespace

void Database::Closer::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path) {
  std::unique_ptr<Database> database(new Database);
  absl::Status status = database->SetUp(path);
  if (status.ok()) status = database->CheckRows();
  if (status.ok()) status = database->CheckCommitCount(path + "-commits");
  if (status.ok() && database->is_version1_) status = database->MigrateFromVersion1();
  if (!status.ok()) return Annotate(status, path);
  sqlite3_db_config(database->handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  return database;
}

absl::Status Database::SetUp(const std::string& path) {
  // SQLite would make it readable by all. Its log gets the database's mode.
  RETURN_IF_ERROR(OpenFile(path, O_RDWR | O_CREAT).status());
  sqlite3* handle = nullptr;
  const int opened =
      sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  RETURN_IF_ERROR(Check(opened));
  // Files that turn out to be damaged stay as they were found.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  // In exclusive mode the log needs no shared memory, which NFS lacks.
  RETURN_IF_ERROR(
      Execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
              "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216;"
              "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF"));
  ASSIGN_OR_RETURN(const std::string version, QueryValue("PRAGMA user_version"));
  if (version == "0") {
    RETURN_IF_ERROR(
        Execute("BEGIN; CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER);"
                "PRAGMA user_version = 2; COMMIT"));
  } else if (version != "1" && version != "2") {
    return absl::DataLossError(
        absl::StrCat("it is of version ", version, " and this muster reads versions 1 and 2"));
  }
  is_version1_ = version == "1";
  ASSIGN_OR_RETURN(const std::string integrity, QueryValue("PRAGMA integrity_check(1)"));
  if (integrity != "ok") return absl::DataLossError("it is damaged: " + Quoted(integrity));
  ASSIGN_OR_RETURN(put_, Prepare("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT (key) "
                                 "DO UPDATE SET value = ?2, checksum = ?3"));
  ASSIGN_OR_RETURN(erase_, Prepare("DELETE FROM state WHERE key >= ?1 AND key < ?2"));
  const std::string in_range = " FROM state WHERE key >= ?1 AND key < ?2";
  ASSIGN_OR_RETURN(read_, Prepare("SELECT key, value, checksum" + in_range + " ORDER BY key"));
  ASSIGN_OR_RETURN(measure_, Prepare(absl::StrCat("SELECT total(length(key) + length(value) + ",
                                                  kRowOverheadBytes, ")", in_range)));
  return absl::OkStatus();
}

absl::Status Database::CheckRows() {
  ASSIGN_OR_RETURN(const Statement all, Prepare("SELECT key, value, checksum FROM state"));
  int result = 0;
  while ((result = sqlite3_step(all.get())) == SQLITE_ROW) {
    RETURN_IF_ERROR(CheckCurrentRow(all.get()));
    const absl::string_view key = ColumnBytes(all.get(), 0);
    if (key != kCommitCountKey) {
      job_ids_.emplace(key.substr(0, key.find('/')));
      ++rows_at_open_;
    } else if (!absl::SimpleAtoi(ColumnBytes(all.get(), 1), &commits_)) {
      return DamagedKey(key);
    }
  }
  return Check(result);
}

// Version 1 has every value in its key's row. Only one value is in memory at a time here.
absl::Status Database::MigrateFromVersion1() {
  std::vector<std::string> rows;
  ASSIGN_OR_RETURN(
      const Statement large,
      Prepare(absl::StrCat("SELECT key FROM state WHERE length(value) > ", kLargestInlineValue)));
  int result = 0;
  while ((result = sqlite3_step(large.get())) == SQLITE_ROW) {
    const absl::string_view row = ColumnBytes(large.get(), 0);
    if (absl::StartsWith(row.substr(row.find('/') + 1), kKeyRows)) rows.emplace_back(row);
  }
  RETURN_IF_ERROR(Check(result));
  return Transact([&] {
    for (const std::string& row : rows) RETURN_IF_ERROR(MoveValueOutOfKeyRow(row));
    return Execute("PRAGMA user_version = 2");
  });
}

absl::Status Database::MoveValueOutOfKeyRow(const std::string& row) {
  record::Key record;
  {
    ASSIGN_OR_RETURN(const std::vector<Row> read, Read({row, row + '\0'}));
    if (read.empty() || !record.ParseFromString(read.front().value)) return DamagedKey(row);
  }
  if (std::ssize(record.value()) <= kLargestInlineValue) return absl::OkStatus();
  const absl::Cord value(std::move(*record.mutable_value()));
  record.clear_value();
  record.set_large_size(static_cast<int64_t>(value.size()));
  RETURN_IF_ERROR(Apply({.row = {row, record.SerializeAsString()}}));
  const std::string job = row.substr(0, row.find('/') + 1);
  const std::string key = absl::HexStringToBytes(row.substr(row.rfind('/') + 1));
  for (const Write& write : ValueWrites(job + ValueRows(key), value, 0)) {
    RETURN_IF_ERROR(Apply(write));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Row>> Database::Read(const RowRange& range) {
  sqlite3_stmt* statement = read_.get();
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  BindBytes(statement, 1, range.begin);
  BindBytes(statement, 2, range.end);
  std::vector<Row> rows;
  int result = 0;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    RETURN_IF_ERROR(CheckCurrentRow(statement));
    rows.push_back(
        {std::string(ColumnBytes(statement, 0)), std::string(ColumnBytes(statement, 1))});
  }
  RETURN_IF_ERROR(Check(result));
  return rows;
}

absl::StatusOr<int64_t> Database::Measure(const RowRange& range) {
  sqlite3_stmt* statement = measure_.get();
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  BindBytes(statement, 1, range.begin);
  BindBytes(statement, 2, range.end);
  RETURN_IF_ERROR(Check(sqlite3_step(statement)));
  return sqlite3_column_int64(statement, 0);
}

// The count is written after each commit and never synced, so it is a lower bound.
absl::Status Database::CheckCommitCount(const std::string& path) {
  ASSIGN_OR_RETURN(count_file_, OpenFile(path, O_RDWR | O_CREAT));
  int64_t offset = 0;
  const absl::StatusOr<std::string> text = ReadRecord(count_file_.get(), "commits", offset);
  uint64_t expected = 0;
  if (!text.ok() || !absl::SimpleAtoi(*text, &expected) || expected <= commits_) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("it is damaged: it holds ", commits_, " of the ",
                                          expected, " commits that were acknowledged"));
}

absl::Status Database::Commit(const std::vector<Write>& writes) {
  RETURN_IF_ERROR(Transact([&] {
    for (const Write& write : writes) RETURN_IF_ERROR(Apply(write));
    return Apply({Write::kPut, {kCommitCountKey, absl::StrCat(commits_ + 1)}});
  }));
  const std::string count = FrameRecord("commits", absl::StrCat(++commits_));
  PLOG_IF(WARNING, pwrite(count_file_.get(), count.data(), count.size(), 0) < 0)
      << "cannot record the number of commits";
  return absl::OkStatus();
}

absl::Status Database::RemoveJob(const std::string& id) {
  job_ids_.erase(id);
  return Commit({Write{Write::kErasePrefix, {id + "/", ""}}});
}

absl::Status Database::Transact(const std::function<absl::Status()>& work) {
  absl::Status status = Execute("BEGIN");
  if (status.ok()) status = work();
  if (status.ok()) status = Execute("COMMIT");
  // This fails only if SQLite has rolled back already, as it does after some errors.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Apply(const Write& write) {
  sqlite3_stmt* statement = write.kind == Write::kPut ? put_.get() : erase_.get();
  std::string end;
  std::string joined;
  BindBytes(statement, 1, write.row.key);
  if (write.kind == Write::kPut) {
    if (!write.shared.empty()) {
      joined = write.row.value;
      for (const absl::string_view chunk : write.shared.Chunks()) absl::StrAppend(&joined, chunk);
    }
    const std::string& value = write.shared.empty() ? write.row.value : joined;
    BindBytes(statement, 2, value);
    sqlite3_bind_int64(statement, 3, RowChecksum(write.row.key, value));
  } else {
    end = ErasedUpTo(write);
    if (end.empty()) return InvalidArgument("cannot erase by the prefix ", Quoted(write.row.key));
    BindBytes(statement, 2, end);
  }
  absl::Status status = Check(sqlite3_step(statement));
  sqlite3_reset(statement);
  return status;
}

absl::Status Database::Check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return absl::OkStatus();
  const std::string message = Printable(sqlite3_errmsg(handle_.get()));
  // The statements are fixed, so a plain error means that the schema is not ours.
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR) {
    return absl::DataLossError("it is damaged: " + message);
  }
  return absl::UnavailableError(message);
}

absl::Status Database::Execute(const char* sql) {
  return Check(sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr));
}

absl::StatusOr<Database::Statement> Database::Prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  RETURN_IF_ERROR(Check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr)));
  return Statement(statement);
}

absl::StatusOr<std::string> Database::QueryValue(const char* sql) {
  ASSIGN_OR_RETURN(const Statement statement, Prepare(sql));
  RETURN_IF_ERROR(Check(sqlite3_step(statement.get())));
  return std::string(ColumnBytes(statement.get(), 0));
}

}  // namespace muster
