#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/work_queue.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/logs.pb.h"
#include "service/logs/job_log.h"
#include "service/logs/log_reader.h"

namespace muster {

// One UploadLogs call. It may be destroyed with appends still pending.
class LogUpload {
 public:
  // `limit` is as in JobLog::Append(). Without a `thread`, every append is refused.
  LogUpload(std::shared_ptr<JobLog> log, int64_t limit, WorkQueue* thread)
      : log_(std::move(log)), limit_(limit), thread_(thread) {}

  // Calls `done` once the chunks are written, or given up at the floor of free space or the job's
  // limit. Appends complete in order, and bytes that the log has already are ignored. A malformed
  // chunk is an error, and `done` is then not called. The queue has no bound of its own, so stop
  // reading a call that has too much pending.
  absl::Status Append(v1::UploadLogsRequest request, std::function<void()> done);

 private:
  const std::shared_ptr<JobLog> log_;
  const int64_t limit_;
  WorkQueue* const thread_;
  // Only a call's first request needs to name its host.
  std::string host_;
};

// Holds the output of all of a server's jobs. It knows nothing of gRPC.
//
// Call it from one thread. Every call returns at once: only the store's own two threads touch the
// disk. A callback runs on one of those, so it should only post to the caller's loop. No file is
// open between operations, and none is made for a job that prints nothing. The destructor finishes
// the pending writes; destroy the uploads and readers first.
class LogStore {
 public:
  struct Options {
    // Returns the path of a job's log. Its directory is made if need be, and an index is kept at
    // the same path plus ".index".
    std::function<std::string(const std::string& job_id)> path;
    // Write nothing, and take every job as ended.
    bool read_only = false;
    // Gets a message for the user, once, when a job's output stops being stored.
    std::function<void(const std::string& job_id, std::string text)> notify;
    // The memory that all jobs together may take for output that cannot be stored.
    int64_t overflow_bytes = int64_t{1} << 30;
  };

  explicit LogStore(Options options) : options_(std::move(options)) {}

  // Says that a job is new, and so has no file to load. A job from before a restart needs no call.
  void Create(const std::string& job_id);
  // Marks the gaps, writes the index, and lets followers finish. `done`, if set, is called when the
  // files are final.
  void End(const std::string& job_id, std::function<void()> done = nullptr);
  // Fails the job's readers, and deletes its log and index. After `done`, if set, nothing more is
  // written for the job.
  void Remove(const std::string& job_id, std::function<void()> done = nullptr);

  // `job` is the job's status now, and may be brief.
  std::unique_ptr<LogUpload> Upload(const v1::JobStatus& job);
  // `job` may be brief unless the request names tasks or hosts. logs.proto lists the errors.
  absl::StatusOr<std::shared_ptr<LogReader>> Read(const v1::JobStatus& job,
                                                  v1::ReadLogsRequest request);

 private:
  // Returns the job's one JobLog. `how` applies only if it has none yet.
  std::shared_ptr<JobLog> Find(const std::string& id, JobLog::Options how);
  // Calls JobLog::End() or JobLog::Remove() after the job's pending appends.
  std::shared_ptr<JobLog> Close(const std::string& id, void (JobLog::*close)(),
                                std::function<void()> done);

  const Options options_;
  const OverflowBuffer::SharedRoom overflow_room_ =
      std::make_shared<std::atomic<int64_t>>(options_.overflow_bytes);
  // An ended job's JobLog lasts only while it is used. The last job to end is an exception, because
  // its launcher may still come for output that is only in memory.
  absl::flat_hash_map<std::string, std::weak_ptr<JobLog>> open_;
  absl::flat_hash_map<std::string, std::shared_ptr<JobLog>> live_;
  std::shared_ptr<JobLog> last_ended_;
  // There are two threads, so that no reader delays a job. Writes wake readers, so they stop first.
  WorkQueue read_thread_;
  WorkQueue write_thread_;
};

}  // namespace muster
