#include "service/storage/job_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "service/storage/job_files.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// Fewer jobs are read about as quickly as the file is.
constexpr size_t kLeastJobsToIndex = 32;

// The record's first line is the stamp, and its second has the other ids. The rest is `ended`.
struct JobIndex {
  // What DirectoryStamp() gave before the jobs were listed.
  std::string stamp;
  // The jobs that had not ended, or whose status could not be read.
  std::vector<std::string> others;
  // A line "CREATED ID NAME" for each ended job, the latest first. CREATED has a fixed width.
  std::string ended;
};

// Returns text that changes whenever a job is added or removed, or nothing if that is not sure.
std::string DirectoryStamp(const StateDir& state) {
  // Opening it makes NFS ask its server.
  const absl::StatusOr<Fd> directory = OpenFile(state.File("jobs"), O_RDONLY | O_DIRECTORY);
  struct stat info {};
  if (!directory.ok() || fstat(directory->get(), &info) != 0) return "";
  // A second change within one tick of the file system's clock would leave the time as it is.
  const absl::Duration tick = info.st_ctim.tv_nsec == 0 ? absl::Seconds(2) : absl::Milliseconds(20);
  const absl::Time changed = absl::TimeFromTimespec(info.st_ctim);
  if (absl::AbsDuration(absl::Now() - changed) < tick) return "";
  return absl::StrCat(info.st_ino, " ", info.st_nlink, " ", absl::ToUnixNanos(changed));
}

absl::StatusOr<JobIndex> ReadJobIndex(const StateDir& state) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(state.File(kEndedJobs), O_RDONLY));
  int64_t offset = 0;
  ASSIGN_OR_RETURN(std::string text, ReadRecord(file.get(), kEndedJobs, offset));
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits('\n', 2));
  if (parts.size() != 3) return absl::DataLossError("the file is damaged");
  JobIndex index = {std::string(parts[0]), absl::StrSplit(parts[1], ' ', absl::SkipEmpty())};
  text.erase(0, text.size() - parts[2].size());
  index.ended = std::move(text);
  return index;
}

absl::string_view IdInLine(absl::string_view line) {
  line.remove_prefix(line.find(' ') + 1);
  return line.substr(0, line.find(' '));
}

// Drops the ended jobs that are not among `ids`, and takes the rest of `ids` as the others.
void Relist(const std::vector<std::string>& ids, JobIndex& index) {
  absl::flat_hash_set<absl::string_view> unknown(ids.begin(), ids.end());
  std::string kept;
  for (const absl::string_view line : absl::StrSplit(index.ended, '\n', absl::SkipEmpty())) {
    if (unknown.erase(IdInLine(line)) > 0) absl::StrAppend(&kept, line, "\n");
  }
  index.ended = std::move(kept);
  index.others = std::vector<std::string>(unknown.begin(), unknown.end());
}

std::string LineOfEndedJob(const std::string& id, const v1::JobStatus& status) {
  return absl::StrFormat("%018.6f %s %s", status.created_at(), id, status.name());
}

// Moves those of the others that have ended. Returns whether there were any.
bool TakeInEnded(const StateDir& state, JobIndex& index) {
  std::vector<std::string> added;
  std::erase_if(index.others, [&](const std::string& id) {
    // The caller reads the others too, and reports those that it cannot.
    const absl::StatusOr<StoredJob> job = ReadStoredJob(state, id, /*brief=*/true);
    if (!job.ok() || job->status.phase() != v1::JobStatus::ENDED) return false;
    added.push_back(LineOfEndedJob(id, job->status));
    return true;
  });
  if (added.empty()) return false;
  std::ranges::sort(added, std::greater());
  std::vector<absl::string_view> lines = absl::StrSplit(index.ended, '\n', absl::SkipEmpty());
  const auto first_added = lines.insert(lines.end(), added.begin(), added.end());
  std::inplace_merge(lines.begin(), first_added, lines.end(), std::greater());
  index.ended = absl::StrJoin(lines, "\n") + "\n";
  return true;
}

}  // namespace

std::vector<std::string> CandidateJobIds(const StateDir& state, const std::string& name) {
  JobIndex index = ReadJobIndex(state).value_or(JobIndex());
  const std::string stamp = DirectoryStamp(state);
  bool changed = stamp.empty() || stamp != index.stamp;
  if (changed) {
    std::vector<std::string> ids = StoredJobIds(state);
    if (ids.size() < kLeastJobsToIndex) return ids;
    Relist(ids, index);
  }
  changed |= TakeInEnded(state, index);
  if (changed) {
    const std::string text =
        absl::StrCat(stamp, "\n", absl::StrJoin(index.others, " "), "\n", index.ended);
    const absl::Status saved = ReplaceFile(state.File(kEndedJobs), FrameRecord(kEndedJobs, text));
    VLOG_IF(1, !saved.ok()) << "the next command will list the jobs again: " << saved;
  }

  const absl::string_view ended = index.ended;
  const size_t found = ended.find(name.empty() ? "\n" : absl::StrCat(" ", name, "\n"));
  if (found == absl::string_view::npos) return index.others;
  // For the first line, npos + 1 is 0.
  const absl::string_view line = ended.substr(ended.substr(0, found).rfind('\n') + 1);
  const std::string id(IdInLine(line));
  // If its status has been damaged since, or another job has taken its id, an earlier job is meant.
  const absl::StatusOr<StoredJob> job = ReadStoredJob(state, id, /*brief=*/true);
  if (!job.ok() || !absl::StartsWith(line, LineOfEndedJob(id, job->status) + "\n")) {
    return StoredJobIds(state);
  }
  index.others.push_back(id);
  return index.others;
}

}  // namespace muster
