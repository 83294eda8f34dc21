// The Python frames of one thread.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/inspect/memory.h"
#include "client/inspect/python/runtime.h"
#include "muster/v1/stack.pb.h"

namespace muster::inspect {

// Where a frame and its parts lie in the process.
struct RawFrame {
  Address address = 0;
  Address code = 0;
  Address globals = 0;
  // The value of Layout::frame_instruction.
  uint64_t instruction = 0;
  bool in_generator = false;
};

// Reads frames while their thread runs on. It remembers where they lay, so use one reader for one
// thread to make repeated reads cheap. It is not thread-safe.
class FrameReader {
 public:
  // A deeper stack keeps this many frames from each of its ends.
  static constexpr size_t kInnermostKept = 192;
  static constexpr size_t kOutermostKept = 64;
  // A stack that is deeper still is not followed to its outer end.
  static constexpr size_t kMostFollowed = 8192;

  // Both must outlive the reader.
  FrameReader(Memory& memory, const Runtime& runtime)
      : runtime_(runtime), stack_(memory), heap_(memory) {}

  // Sets `frames` and `handling_exception` from the PyThreadState at `thread_state`, and returns
  // the frames that it kept, innermost first. It tries a few times, and then fails with DATA_LOSS.
  absl::StatusOr<std::vector<RawFrame>> Read(Address thread_state, v1::ThreadStack& thread);

  // These hold the memory that Read() saw: the thread's state and its frames, and other objects.
  MemoryCache& stack() { return stack_; }
  MemoryCache& heap() { return heap_; }

 private:
  struct Code {
    // A freed code object's address is soon used again. These fields then differ.
    struct Identity {
      Address name = 0;
      Address file = 0;
      Address lines = 0;
      int first_line = 0;
      bool operator==(const Identity&) const = default;
    } identity;
    // The frame as it was last seen, and the offset of its instruction then.
    v1::Frame frame;
    std::optional<int64_t> offset;
    std::string line_table;
  };

  std::optional<std::vector<RawFrame>> FollowChain(Address thread_state);
  // These return false or null if what they read is not valid.
  bool DescribeAll(std::vector<RawFrame>& frames, v1::ThreadStack& thread);
  bool Describe(const RawFrame& frame, v1::ThreadStack& thread);
  Code* LoadCode(Address address);
  bool IsHandlingException(Address thread_state);

  const Runtime& runtime_;
  MemoryCache stack_;
  MemoryCache heap_;
  absl::flat_hash_map<Address, Code> codes_;
  size_t bytes_in_codes_ = 0;
};

// Returns the object that a slot of a frame refers to. From 3.14 on the lowest bits are tags.
inline Address ObjectInSlot(Address slot) { return slot & ~Address{3}; }

}  // namespace muster::inspect
