#include "service/storage/job_files.h"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "proto/shape.h"
#include "service/storage/job_index.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// The file is two records. The first is one of these bytes and a JobStatus
// without tasks and hosts. The second is a JobStatus of only those.
constexpr char kStandingMark = 'S';
constexpr char kEmbeddedMark = 'E';
constexpr char kRemovalMark[] = ".removed";

absl::StatusOr<StoredJob> ParseStoredJob(int fd, bool brief) {
  int64_t offset = 0;
  ASSIGN_OR_RETURN(std::string bytes, ReadRecord(fd, "status", offset));
  if (!brief) {
    ASSIGN_OR_RETURN(const std::string details, ReadRecord(fd, "tasks", offset));
    bytes += details;
  }
  StoredJob job;
  if (bytes.empty() ||
      !job.status.ParseFromArray(bytes.data() + 1, static_cast<int>(bytes.size() - 1))) {
    return absl::DataLossError("the file is damaged");
  }
  job.standing = bytes[0] == kStandingMark;
  return job;
}

// Returns the ids from those names under jobs/ that are an id followed by `suffix`.
std::vector<std::string> IdsWithSuffix(absl::string_view suffix, const StateDir& state) {
  std::vector<std::string> ids;
  const std::string path = state.File("jobs");
  // With thousands of jobs, std::filesystem would spend as long on their paths as the kernel does
  // on the listing.
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(path.c_str()), closedir);
  while (listing != nullptr) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (entry == nullptr) break;
    absl::string_view id = entry->d_name;
    if (absl::ConsumeSuffix(&id, suffix) && CheckJobId(id).ok()) ids.emplace_back(id);
  }
  PLOG_IF(WARNING, errno != 0) << "cannot list " << path;
  return ids;
}

}  // namespace

absl::Status WriteStoredJob(const StateDir& state, StoredJob job) {
  v1::JobStatus details;
  details.mutable_tasks()->Swap(job.status.mutable_tasks());
  details.mutable_hosts()->Swap(job.status.mutable_hosts());
  details.set_allocated_usage(job.status.release_usage());
  const char mark = job.standing ? kStandingMark : kEmbeddedMark;
  RETURN_IF_ERROR(MakeDirectories(state.JobDir(job.status.id())));
  return ReplaceFile(state.JobFile(job.status.id(), "status"),
                     FrameRecord("status", mark + job.status.SerializeAsString()) +
                         FrameRecord("tasks", details.SerializeAsString()));
}

absl::StatusOr<StoredJob> ReadStoredJob(const StateDir& state, const std::string& id, bool brief) {
  const std::string path = state.JobFile(id, "status");
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<StoredJob> job = ParseStoredJob(fd.get(), brief);
  if (!job.ok()) return Annotate(job.status(), path);
  // The directory may be a copy under another name, and its name finds the log.
  job->status.set_id(id);
  return job;
}

std::vector<std::string> StoredJobIds(const StateDir& state) { return IdsWithSuffix("", state); }

absl::Status RemoveStoredJob(const StateDir& state, const std::string& id) {
  RETURN_IF_ERROR(CheckJobId(id));
  std::error_code error;
  // It stops at a file that another process has just removed, so each new try has fewer left.
  do {
    std::filesystem::remove_all(state.JobDir(id), error);
  } while (error == std::errc::no_such_file_or_directory);
  if (!error) std::filesystem::remove(state.JobDir(id) + kRemovalMark, error);
  // A launcher may choose this id again, and the index would take that job for this one.
  if (!error) std::filesystem::remove(state.File(kEndedJobs), error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot remove ", state.JobDir(id)));
}

// The mark comes second, since a full disk may have no room for it before.
absl::Status RemoveBehindServer(const StateDir& state, const std::string& id) {
  RETURN_IF_ERROR(RemoveStoredJob(state, id));
  return ReplaceFile(state.JobDir(id) + kRemovalMark, "");
}

std::vector<std::string> MarkedRemovals(const StateDir& state) {
  return IdsWithSuffix(kRemovalMark, state);
}

}  // namespace muster
