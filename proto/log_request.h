// The rules for the selectors of a ReadLogsRequest, and the name of a stream.
#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// Names one stream of one task in one attempt. A task's streams sort together.
struct StreamKey {
  StreamKey() = default;
  explicit StreamKey(const v1::LogChunk& chunk)
      : role(chunk.task().role()),
        index(chunk.task().index()),
        attempt(chunk.attempt()),
        stream(chunk.stream()) {}

  auto operator<=>(const StreamKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StreamKey& key) {
    return Hash::combine(std::move(hash), key.role, key.index, key.attempt, key.stream);
  }

  std::string role;
  int index = 0;
  int attempt = 0;
  v1::LogChunk::Stream stream = v1::LogChunk::STDOUT;
};

// Refuses a task, host or attempt that the job does not have and, if the request
// follows a live job, cannot come to have. The error lists what it does have.
absl::Status CheckSelectors(const v1::ReadLogsRequest& request, const v1::JobStatus& job);

}  // namespace muster
