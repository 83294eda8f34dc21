// What passes between the core and its shell, other than requests.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "muster/v1/event.pb.h"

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
};

struct Reply {
  CallId call = 0;
  // A serialized response, to be sent first if set.
  std::optional<std::string> message;
  // Ends the call with `status`.
  bool last = true;
  absl::Status status;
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
};

// What a batch of requests and timers has led to. Apply `events` before `replies`: whoever learns
// that a job has ended may look for its status file next.
struct Effects {
  // To be committed in order, and all or none of them.
  std::vector<Write> writes;
  // Names this batch of writes for Core::Committed().
  uint64_t serial = 0;
  // In the order in which they happened. An event comes out only when every write before it is on
  // disk. The shell also keeps a job's files by job_created, job_ended and job_removed.
  std::vector<v1::Event> events;
  std::vector<Reply> replies;
};

}  // namespace muster
