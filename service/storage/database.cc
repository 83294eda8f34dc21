#include "service/storage/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// The core has no empty key, so that row is free to count the commits.
constexpr char kCommitCountKey[] = "";

uint32_t RowChecksum(const Row& row) { return Checksum(row.value, Checksum(row.key)); }

std::string ColumnBytes(sqlite3_stmt* statement, int column) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement, column));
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

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path,
                                                         std::vector<Row>& rows) {
  std::unique_ptr<Database> database(new Database);
  absl::Status status = database->SetUp(path);
  if (status.ok()) status = database->Load(rows);
  if (status.ok()) status = database->CheckCommitCount(path + "-commits");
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
                "PRAGMA user_version = 1; COMMIT"));
  } else if (version != "1") {
    return absl::DataLossError(
        absl::StrCat("it is of version ", version, " and this muster reads version 1"));
  }
  ASSIGN_OR_RETURN(const std::string integrity, QueryValue("PRAGMA integrity_check(1)"));
  if (integrity != "ok") return absl::DataLossError("it is damaged: " + Quoted(integrity));
  ASSIGN_OR_RETURN(put_, Prepare("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT (key) "
                                 "DO UPDATE SET value = ?2, checksum = ?3"));
  ASSIGN_OR_RETURN(erase_, Prepare("DELETE FROM state WHERE key >= ?1 AND key < ?2"));
  return absl::OkStatus();
}

absl::Status Database::Load(std::vector<Row>& rows) {
  ASSIGN_OR_RETURN(const Statement all, Prepare("SELECT key, value, checksum FROM state"));
  int result = 0;
  while ((result = sqlite3_step(all.get())) == SQLITE_ROW) {
    Row row{ColumnBytes(all.get(), 0), ColumnBytes(all.get(), 1)};
    if (RowChecksum(row) != sqlite3_column_int64(all.get(), 2) ||
        (row.key == kCommitCountKey && !absl::SimpleAtoi(row.value, &commits_))) {
      return absl::DataLossError(absl::StrCat("the row ", Quoted(row.key), " is damaged"));
    }
    if (row.key != kCommitCountKey) rows.push_back(std::move(row));
  }
  return Check(result);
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
  if (absl::Status status = Transact(writes); !status.ok()) {
    // This fails only if SQLite has rolled back already, as it does after some errors.
    Execute("ROLLBACK").IgnoreError();
    return status;
  }
  const std::string count = FrameRecord("commits", absl::StrCat(++commits_));
  PLOG_IF(WARNING, pwrite(count_file_.get(), count.data(), count.size(), 0) < 0)
      << "cannot record the number of commits";
  return absl::OkStatus();
}

absl::Status Database::Transact(const std::vector<Write>& writes) {
  RETURN_IF_ERROR(Execute("BEGIN"));
  for (const Write& write : writes) RETURN_IF_ERROR(Apply(write));
  RETURN_IF_ERROR(Apply({Write::kPut, {kCommitCountKey, absl::StrCat(commits_ + 1)}}));
  return Execute("COMMIT");
}

absl::Status Database::Apply(const Write& write) {
  sqlite3_stmt* statement = write.kind == Write::kPut ? put_.get() : erase_.get();
  std::string end;
  BindBytes(statement, 1, write.row.key);
  if (write.kind == Write::kPut) {
    BindBytes(statement, 2, write.row.value);
    sqlite3_bind_int64(statement, 3, RowChecksum(write.row));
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

absl::StatusOr<Database::Statement> Database::Prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  RETURN_IF_ERROR(Check(sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr)));
  return Statement(statement);
}

absl::StatusOr<std::string> Database::QueryValue(const char* sql) {
  ASSIGN_OR_RETURN(const Statement statement, Prepare(sql));
  RETURN_IF_ERROR(Check(sqlite3_step(statement.get())));
  return ColumnBytes(statement.get(), 0);
}

}  // namespace muster
