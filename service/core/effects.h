// What passes between the core and its shell, other than requests.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "muster/v1/event.pb.h"
#include "service/core/memory.h"

namespace muster {

// Unique for the life of a Core, and never 0.
using CallId = uint64_t;

// One RPC. The shell has checked its secret, and that a read-only ticket makes
// only calls that read.
struct Call {
  CallId id = 0;
  // The name or id of the only job that the ticket covers. Empty: all.
  std::string only_job;
  // The caller's IP address, without brackets. Empty on a Unix socket.
  std::string peer_host;
  bool read_only = false;
  // If the ticket expires, this tells it and the tickets made from it from all others.
  std::string grant;
  // If the ticket has expired, this says so. It then covers only the jobs that were started or
  // joined with its grant.
  absl::Status expired;
  // If the server has no memory for another job, this says so.
  absl::Status crowded;
};

struct Reply {
  // Returns the size of the whole response, in bytes.
  int64_t size() const {
    return static_cast<int64_t>((message ? message->size() : 0) + shared.size());
  }

  CallId call = 0;
  // A serialized response, to be sent first if set.
  std::optional<std::string> message;
  // Ends the call with `status`.
  bool last = true;
  absl::Status status;
  // The rest of the response, after `message`. Other replies may share these bytes, except for
  // `copied_into_shared` of them.
  absl::Cord shared;
  int64_t copied_into_shared = 0;
  // Keep these until the response is written, and destroy them on the core's thread.
  std::vector<std::shared_ptr<MemoryCharge>> charges;
};

// One row of the durable state.
struct Row {
  std::string key;
  std::string value;
};

struct Write {
  enum Kind { kPut, kErase, kErasePrefix };
  Kind kind = kPut;
  Row row;
  // The rest of the row's value, after `row.value`.
  absl::Cord shared;
};

// The rows whose keys are at least `begin`, and less than `end`.
struct RowRange {
  std::string begin;
  std::string end;
};

// Asks for rows, which the shell then gives to Core::Loaded() under this id.
struct RowRead {
  uint64_t id = 0;
  RowRange rows;
};

// What a row is taken to cost in memory, beyond its key and value.
inline constexpr int64_t kRowOverheadBytes = 256;

// The rows that earlier writes have left.
class StoredRows {
 public:
  virtual ~StoredRows() = default;
  // Returns what the keys hold before their first slash, each once.
  virtual std::vector<std::string> JobIds() = 0;
  // Returns the rows in order.
  virtual absl::StatusOr<std::vector<Row>> Read(const RowRange& range) = 0;
  // Returns the bytes of the rows' keys and values, and kRowOverheadBytes for each.
  virtual absl::StatusOr<int64_t> Measure(const RowRange& range) = 0;
};

// What a batch of requests and timers has led to. Apply `events` before `replies`: whoever learns
// that a job has ended may look for its status file next.
struct Effects {
  // To be committed in order, and all or none of them.
  std::vector<Write> writes;
  // Names this batch of writes for Core::Committed().
  uint64_t serial = 0;
  // These concern only rows that are committed, so they need not wait for any write.
  std::vector<RowRead> reads;
  // In the order in which they happened. An event comes out only when every write before it is on
  // disk. The shell also keeps a job's files by job_created, job_ended and job_removed.
  std::vector<v1::Event> events;
  std::vector<Reply> replies;
};

}  // namespace muster
