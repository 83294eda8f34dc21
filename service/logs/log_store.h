// The output of all of a server's jobs. It knows nothing of gRPC.
//
// Call it from one thread. Every call returns at once; the disk is touched only
// by the store's own two threads, which start when they are first needed. A
// callback runs on one of those, or inside the call that completes it, so it
// should only post to the caller's loop. No file is open between operations, and
// none is made for a job that prints nothing.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// One UploadLogs call. It may be destroyed with appends still pending.
class LogUpload {
 public:
  virtual ~LogUpload() = default;

  // Calls `done` once the chunks are written, or given up at the floor of free
  // space or the job's limit. Appends complete in order, and bytes that the log
  // has already are ignored. The only error is a malformed chunk, which is
  // returned here, and `done` is then not called. The queue has no bound of its
  // own: stop reading a call that has too much pending.
  virtual absl::Status Append(v1::UploadLogsRequest request, std::function<void()> done) = 0;
};

// One ReadLogs call. Destroying it cancels the read, though a callback that is
// under way may still come.
class LogReader {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::ReadLogsResponse>)>;

  virtual ~LogReader() = default;

  // Calls back once, when there is something to send. Ask again when that has
  // been written, unless it was an error or has `end` set. A reader that is not
  // asked costs nothing.
  virtual void Next(Callback callback) = 0;
};

class LogStore {
 public:
  struct Options {
    // The path of a job's log. Its directory is made if need be, and an index is
    // kept beside it, at the same path plus ".index". Empty: memory only.
    std::function<std::string(const std::string& job_id)> path;
    // Write nothing, and take every job as ended.
    bool read_only = false;
    // Called once for a job whose output stops being stored. For Core::Notify().
    std::function<void(const std::string& job_id, std::string text)> notify;
  };

  explicit LogStore(Options options);
  // Finishes the pending writes. Destroy the uploads and readers first.
  ~LogStore();

  // On JobEvent::kCreated. It only spares a new job the look at the disk: a job
  // from before a restart needs no call.
  void Create(const std::string& job_id);
  // On JobEvent::kEnded. Marks the gaps, writes the index, and lets followers
  // finish. `done`, if set, is called when the files are final.
  void End(const std::string& job_id, std::function<void()> done = nullptr);
  // On JobEvent::kRemoved. Fails the job's readers, and deletes its log and
  // index. After `done`, if set, nothing more is written for the job.
  void Remove(const std::string& job_id, std::function<void()> done = nullptr);

  // `job` is the job's status now, and may be brief.
  std::unique_ptr<LogUpload> Upload(const v1::JobStatus& job);
  // `job` may be brief unless the request names tasks or hosts. The errors are
  // those given in logs.proto.
  absl::StatusOr<std::unique_ptr<LogReader>> Read(const v1::JobStatus& job,
                                                  v1::ReadLogsRequest request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
