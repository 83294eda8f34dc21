// Sends tasks' output to the server, and keeps it until it is acknowledged.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "client/agent/output/backlog.h"
#include "client/agent/wakeup.h"
#include "client/connection.h"

namespace muster {

// The server has all that will ever come of one stream.
struct StoredStream {
  int attempt = 0;
  v1::TaskId task;
  // The bytes that never reached it.
  int64_t dropped = 0;
};

// The first chunk starts its threads, which run until the process ends; so it must
// never be destroyed after that. No method blocks.
class Uploader {
 public:
  Uploader(Connection& connection, const Wakeup& wakeup, std::string job_id, std::string host_name,
           std::string spool_directory);

  bool full() const { return backlog_.full(); }
  void Push(v1::LogChunk chunk);

  std::vector<StoredStream> TakeStored();
  // When the server last acknowledged anything.
  double progress_at() const;

 private:
  struct Sent {
    std::shared_ptr<const v1::UploadLogsRequest> request;
    int64_t bytes = 0;
    double at = 0;
  };

  [[noreturn]] void Run();
  void WriteRequests(Stream<v1::UploadLogsRequest, v1::UploadLogsResponse>& stream);
  std::shared_ptr<const v1::UploadLogsRequest> NextRequest();
  void AcknowledgeOldest();

  Connection& connection_;
  const Wakeup& wakeup_;
  const std::string job_id_;
  const std::string host_name_;
  Backlog backlog_;
  bool started_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Sent> unacknowledged_;
  int64_t unacknowledged_bytes_ = 0;
  // No request begins while this much is unacknowledged.
  int64_t window_;
  bool broken_ = false;
  double progress_at_ = 0;
  // By attempt, task and stream.
  std::map<std::tuple<int, std::string, int>, int64_t> dropped_;
  std::vector<StoredStream> stored_;
};

}  // namespace muster
