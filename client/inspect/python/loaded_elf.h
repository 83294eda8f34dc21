// The exported symbols of a program or library, read from the memory that it is loaded in. The file
// is never opened, so it may be stripped, deleted, replaced, or in another mount namespace.
#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "client/inspect/memory.h"

namespace muster::inspect {

class LoadedElf {
 public:
  // Returns nothing unless a dynamically linked 64-bit object starts at `start`. `memory` must
  // outlive the result.
  static std::optional<LoadedElf> Open(Memory& memory, Address start);

  // Returns 0 unless this object defines the symbol.
  Address Find(absl::string_view name) const;

  // The object's variables that start as zeros (.bss).
  Address zeroed_start() const { return zeroed_start_; }
  uint64_t zeroed_size() const { return zeroed_size_; }

 private:
  explicit LoadedElf(Memory& memory) : memory_(&memory) {}

  Address FindByGnuHash(absl::string_view name) const;
  Address FindByScan(absl::string_view name) const;
  Address AddressIfNamed(uint64_t index, absl::string_view name) const;

  Memory* memory_;
  // The loader has added this to every address in the file.
  Address bias_ = 0;
  Address symbols_ = 0;
  Address strings_ = 0;
  Address gnu_hash_ = 0;
  Address sysv_hash_ = 0;
  Address zeroed_start_ = 0;
  uint64_t zeroed_size_ = 0;
};

}  // namespace muster::inspect
