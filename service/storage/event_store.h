#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "muster/v1/event.pb.h"
#include "service/storage/state_dir.h"

namespace muster {

// Appends each job's events to its file jobs/ID/events, on a thread of its own. docs/formats.md
// gives the format. Thread-safe. The destructor finishes the pending writes.
//
// No job waits or fails because of its events. Those that cannot be written, as on a full disk, are
// dropped, and a later line of the file counts them.
class EventStore {
 public:
  // A file that would pass `max_file_bytes` keeps a quarter of that from its start, and a quarter
  // from its end.
  explicit EventStore(StateDir state, int64_t max_file_bytes = int64_t{8} << 20)
      : state_(std::move(state)), max_file_bytes_(max_file_bytes) {}

  // Returns at once.
  void Append(const v1::Event& event);
  // Blocks until the events that were appended before are written or dropped.
  void Flush() { thread_.Drain(); }

 private:
  // A job's events that wait for the thread, and the number of older ones that were dropped.
  struct Batch {
    int dropped = 0;
    std::vector<v1::Event> events;
  };

  void WriteBatch(const std::string& job_id);

  const StateDir state_;
  const int64_t max_file_bytes_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, Batch> waiting_ ABSL_GUARDED_BY(mutex_);
  WorkQueue thread_;
};

}  // namespace muster
