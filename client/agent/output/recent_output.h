#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/v1/logs.pb.h"
#include "proto/errors/first_error.h"

namespace muster {

// The end of a task's two streams, with the times at which it was printed. Adding to it only copies
// a bounded number of bytes. They are looked at when the task has ended.
class RecentOutput {
 public:
  void Add(v1::LogChunk::Stream stream, absl::string_view bytes, absl::Time now);

  // Returns the end of the stream, as ReadableTail() gives it.
  std::string Tail(v1::LogChunk::Stream stream) const;
  v1::TaskError FirstError(const UserPatterns& patterns) const;

 private:
  // The bytes from this offset of the stream on were read at this time.
  struct TimeMark {
    size_t offset = 0;
    absl::Time at;
  };
  struct Buffer {
    std::string bytes;
    // The offset in the stream at which `bytes` ends.
    size_t end_offset = 0;
    std::vector<TimeMark> times;
  };

  static PrintedText Text(const Buffer& buffer);

  std::array<Buffer, 2> buffers_;
};

// Returns the end of `bytes` as a terminal would have left it, without colours and redrawn progress
// bars. It is printable, at most 4 KiB long, and begins at the start of a line if possible.
std::string ReadableTail(absl::string_view bytes);

}  // namespace muster
