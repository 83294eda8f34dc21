#include "tools/record/run_records.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/paths.h"
#include "proto/shape.h"
#include "service/storage/record.h"

namespace muster {
namespace {

constexpr char kSummaryKind[] = "run-summary";
constexpr char kRecipeKind[] = "run-recipe";

std::string RunDirectory(const StateDir& state, const std::string& job_id) {
  return state.File("runs/" + job_id);
}

std::string RunRecordPath(const StateDir& state, const std::string& job_id) {
  return RunDirectory(state, job_id) + "/record";
}

// Fails with NOT_FOUND if there is no such record. Without `whole`, the recipe is not even read.
absl::StatusOr<RunRecord> ReadRunRecord(const StateDir& state, const std::string& job_id,
                                        bool whole) {
  if (!CheckJobId(job_id).ok()) return absl::NotFoundError("that is no job's id");
  const std::string path = RunRecordPath(state, job_id);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  int64_t offset = 0;
  const auto read = [&](const char* kind, google::protobuf::Message& message) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string bytes, ReadRecord(file.get(), kind, offset));
    return message.ParseFromString(bytes) ? absl::OkStatus()
                                          : absl::DataLossError("the file is damaged");
  };
  RunRecord record;
  RETURN_IF_ERROR(Annotate(read(kSummaryKind, record.summary), path));
  if (whole) RETURN_IF_ERROR(Annotate(read(kRecipeKind, record.recipe), path));
  return record;
}

// A launch that links to a block meanwhile keeps its content, so this needs no lock.
void RemoveUnusedBlocks(const StateDir& state) {
  // A launcher that was killed while it took a snapshot has left blocks and no record.
  for (const DirectoryEntry& entry : ListDirectory(state.File("runs"))) {
    const std::string run = RunDirectory(state, entry.name);
    struct stat info {};
    if (access(RunRecordPath(state, entry.name).c_str(), F_OK) == 0 || errno != ENOENT ||
        stat(run.c_str(), &info) != 0 ||
        absl::Now() - absl::TimeFromTimespec(info.st_mtim) < absl::Hours(24)) {
      continue;
    }
    LOG_IF_ERROR(RemoveAll(run));
  }
  for (const DirectoryEntry& entry : ListDirectory(SharedBlockDirectory(state))) {
    const std::string block = JoinPath(SharedBlockDirectory(state), entry.name);
    // An error means that another command has removed it first.
    std::error_code error;
    if (std::filesystem::hard_link_count(block, error) == 1) std::filesystem::remove(block, error);
  }
}

}  // namespace

absl::Status WriteRunRecord(const StateDir& state, const RunRecord& record) {
  const std::string& id = record.summary.job_id();
  RETURN_IF_ERROR(MakeDirectories(RunDirectory(state, id)));
  return ReplaceFile(RunRecordPath(state, id),
                     FrameRecord(kSummaryKind, record.summary.SerializeAsString()) +
                         FrameRecord(kRecipeKind, record.recipe.SerializeAsString()));
}

std::string RunBlockDirectory(const StateDir& state, const std::string& job_id) {
  return RunDirectory(state, job_id) + "/blocks";
}

std::string SharedBlockDirectory(const StateDir& state) { return state.File("blocks"); }

RunRecords::RunRecords(const std::string& state_dir) {
  absl::StatusOr<std::vector<StateDir>> existing = StateDir::Existing(state_dir);
  LOG_IF_ERROR(existing.status());
  if (existing.ok()) directories_ = *std::move(existing);
}

bool RunRecords::Has(const std::string& job_id) const {
  return CheckJobId(job_id).ok() && std::ranges::any_of(directories_, [&](const StateDir& state) {
           return access(RunDirectory(state, job_id).c_str(), F_OK) == 0;
         });
}

std::optional<RunSummary> RunRecords::Summary(const std::string& job_id) const {
  for (const StateDir& state : directories_) {
    absl::StatusOr<RunRecord> record = ReadRunRecord(state, job_id, /*whole=*/false);
    if (record.ok()) return std::move(record->summary);
    if (!absl::IsNotFound(record.status())) LOG_IF_ERROR(record.status());
  }
  return std::nullopt;
}

absl::StatusOr<std::string> RunRecords::FindId(const std::string& job) const {
  std::optional<RunSummary> latest;
  std::vector<std::string> with_prefix;
  for (const StateDir& state : directories_) {
    for (const DirectoryEntry& entry : ListDirectory(state.File("runs"))) {
      const std::string& id = entry.name;
      if (id == job) return id;
      absl::StatusOr<RunRecord> record = ReadRunRecord(state, id, /*whole=*/false);
      if (absl::IsNotFound(record.status())) continue;
      // The damaged one may be the latest, and an earlier run must not be repeated in its place.
      if (!record.ok() && job.empty()) {
        return absl::DataLossError(absl::StrCat(record.status().message(), "; name the job, or ",
                                                "remove that one with 'muster rm ", id, "'"));
      }
      if (absl::StartsWith(id, job)) with_prefix.push_back(id);
      if (!record.ok() || (!job.empty() && record->summary.name() != job)) continue;
      if (!latest || record->summary.started_at() > latest->started_at()) {
        latest = std::move(record->summary);
      }
    }
  }
  if (latest) return latest->job_id();
  if (with_prefix.size() == 1) return with_prefix.front();
  if (with_prefix.size() > 1) {
    std::ranges::sort(with_prefix);
    return InvalidArgument("several ids begin with ", Quoted(job), ": ", ListSome(with_prefix, 8));
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no record of ", job.empty() ? "a run" : "a job " + Quoted(job),
      " here; 'muster run' keeps one on its own host, in the state directory that it used"));
}

absl::StatusOr<RunRecords::Found> RunRecords::Find(const std::string& job) const {
  ASSIGN_OR_RETURN(const std::string id, FindId(job));
  for (const StateDir& state : directories_) {
    absl::StatusOr<RunRecord> record = ReadRunRecord(state, id, /*whole=*/true);
    if (absl::IsNotFound(record.status())) continue;
    RETURN_IF_ERROR(record.status());
    return Found{state, *std::move(record)};
  }
  return absl::NotFoundError(absl::StrCat("job ", id, " has no record"));
}

absl::Status RunRecords::Remove(const std::string& job_id) const {
  RETURN_IF_ERROR(CheckJobId(job_id));
  for (const StateDir& state : directories_) {
    const bool has_blocks = access(RunBlockDirectory(state, job_id).c_str(), F_OK) == 0;
    RETURN_IF_ERROR(RemoveAll(RunDirectory(state, job_id)));
    if (has_blocks) RemoveUnusedBlocks(state);
  }
  return absl::OkStatus();
}

std::string FormatRunSummary(const RunSummary& run) {
  constexpr size_t kMostHosts = 8;
  constexpr size_t kCommitDigits = 12;
  std::string text;
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) absl::StrAppend(&text, label, ": ", value, "\n");
  };
  add("command", run.command());
  add("options", run.options());
  add("directory", absl::StrCat(run.user(), "@", run.launcher_host(), ":", run.directory()));
  add("hosts", ListSome({run.hosts().begin(), run.hosts().end()}, kMostHosts));
  add("commit", run.git_commit().substr(0, kCommitDigits) + (run.git_dirty() ? " (dirty)" : ""));
  add("snapshot", run.snapshot());
  add("rerun of", run.rerun_of());
  for (const std::string& note : run.notes()) add("note", note);
  return text;
}

}  // namespace muster
