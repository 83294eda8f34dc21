// Reading another process's memory. Whatever is read is untrusted, and may change at any moment.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"

namespace muster::inspect {

// An address in the other process. Arithmetic on it may wrap, which only makes a read fail.
using Address = uint64_t;

// An address space. Tests put a corrupted copy of a process behind this interface.
class Memory {
 public:
  struct Range {
    Address address = 0;
    size_t size = 0;
    void* destination = nullptr;
  };

  virtual ~Memory() = default;

  // Copies the ranges in order, up to the first that cannot be read whole. Returns how many it
  // has copied.
  virtual size_t ReadRanges(absl::Span<const Range> ranges) = 0;

  bool Read(Address address, size_t size, void* destination) {
    return ReadRanges({Range{address, size, destination}}) == 1;
  }
  template <typename T>
  bool Read(Address address, T& value) {
    return Read(address, sizeof value, &value);
  }
};

// The memory of a living process, which is not stopped for the read. A read blocks if its page
// must come from a mount that hangs.
class ProcessMemory final : public Memory {
 public:
  explicit ProcessMemory(pid_t pid) : pid_(pid) {}

  size_t ReadRanges(absl::Span<const Range> ranges) override;
  // Says, in words for a user, why nothing at all can be read, if that is so.
  absl::Status CheckAccess() const;

 private:
  const pid_t pid_;
};

// Turns many small reads into one system call. Refresh() fetches at once the blocks that were used
// since the Refresh() before it, because a stack mostly lies where it lay the last time. That also
// makes the copy nearly a snapshot. Any other block is fetched when it is first used.
//
// A read that fails gives zeros and is counted, so that a caller checks once after several reads.
// The work between two calls of Refresh() is bounded: past the bound, every read fails.
class MemoryCache {
 public:
  // `memory` must outlive the cache.
  explicit MemoryCache(Memory& memory) : memory_(memory) {}

  void Refresh();

  template <typename T>
  T Get(Address address) {
    T value{};
    return Copy(address, sizeof value, &value) ? value : T{};
  }
  Address Word(Address address) { return Get<Address>(address); }
  // These return nothing if the read fails. The caller bounds the size.
  std::string Bytes(Address address, size_t size);
  std::vector<Address> Words(Address address, size_t count);

  // These count up for ever: reads that failed, and blocks that Refresh() had not fetched.
  int64_t failures() const { return failures_; }
  int64_t misses() const { return misses_; }

 private:
  // It divides the size of a page, so a block is readable either whole or not at all.
  static constexpr size_t kBlockSize = 256;
  static constexpr size_t kMostBlocks = 1 << 16;
  static constexpr int64_t kMostBlockUses = 1 << 21;

  struct Entry {
    size_t index = 0;
    bool used = false;
  };

  bool Copy(Address address, size_t size, void* destination);
  // Returns null if the block cannot be read. The pointer is valid until the next call.
  const char* Block(Address start);

  Memory& memory_;
  absl::flat_hash_map<Address, Entry> entries_;
  std::vector<std::array<char, kBlockSize>> blocks_;
  int64_t block_uses_ = 0;
  int64_t failures_ = 0;
  int64_t misses_ = 0;
};

}  // namespace muster::inspect
