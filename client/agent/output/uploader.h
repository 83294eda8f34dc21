#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "base/mutex.h"
#include "base/work_queue.h"
#include "client/agent/output/backlog.h"
#include "client/agent/output/in_flight_limit.h"
#include "client/connection.h"

namespace muster {

// Says that the server has all that will ever come of a task's stdout or stderr.
struct StoredStream {
  int attempt = 0;
  v1::TaskId task;
  // These bytes never reached the server.
  int64_t dropped_bytes = 0;
};

// Sends tasks' output to the server, and keeps it until it is acknowledged. Call its methods from
// one thread; none blocks. The first chunk starts its own threads. Close the connection before
// destroying it, which joins them.
class Uploader {
 public:
  // `on_stored` is called on one of those threads, and must not block.
  Uploader(Connection& connection, std::string host_name, std::string spool_directory,
           std::function<void(const StoredStream&)> on_stored);

  // Call it before the first Push(). Heartbeats share the connection, so the uploader sends no more
  // at a time than keeps their wait below `heartbeat_interval`.
  void SetJob(std::string job_id, absl::Duration heartbeat_interval);
  bool full() const { return backlog_.full(); }
  void Push(v1::LogChunk chunk);
  // Returns when the server last acknowledged anything.
  absl::Time progress_at() const;

 private:
  using UploadStream = Stream<v1::UploadLogsRequest, v1::UploadLogsResponse>;
  struct Sent {
    std::shared_ptr<const v1::UploadLogsRequest> request;
    int64_t bytes = 0;
    absl::Time at;
    // The backlog had too little to fill it.
    bool partial = false;
  };

  // Serves one stream until it ends, and returns whether the server acknowledged anything on it.
  bool Upload();
  void SetBroken(bool broken);
  // Makes ready for a new stream, on which all that is unacknowledged is sent again.
  void Rewind();
  Chunks TakeChunks(int64_t room);
  void WriteRequests(UploadStream& stream);
  bool MaySend() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t AwaitRoom();
  void AcknowledgeOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Connection& connection_;
  const std::string host_name_;
  const std::function<void(const StoredStream&)> on_stored_;
  std::string job_id_;
  absl::Duration longest_queue_;
  bool started_ = false;
  Backlog backlog_;
  // These come before the backlog. The writer has them while a stream is open, and else the reader.
  std::deque<v1::LogChunk> unsent_;

  mutable Mutex mutex_;
  CondVar changed_;
  std::deque<Sent> unacknowledged_ ABSL_GUARDED_BY(mutex_);
  int64_t unacknowledged_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  InFlightLimit limit_ ABSL_GUARDED_BY(mutex_);
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time progress_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  // The bytes dropped so far, by attempt, task and stream.
  std::map<std::tuple<int, std::string, int>, int64_t> dropped_ ABSL_GUARDED_BY(mutex_);

  WorkQueue writer_;
  WorkQueue reader_;
};

}  // namespace muster
