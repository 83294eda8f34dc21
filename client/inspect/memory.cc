#include "client/inspect/memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/status.h"

namespace muster::inspect {
namespace {

iovec RemoteVector(Address address, size_t size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows this pointer.
  return {reinterpret_cast<void*>(address), size};
}

}  // namespace

size_t ProcessMemory::ReadRanges(absl::Span<const Range> ranges) {
  size_t done = 0;
  std::vector<iovec> local;
  std::vector<iovec> remote;
  while (done < ranges.size()) {
    const absl::Span<const Range> batch = ranges.subspan(done, IOV_MAX);
    local.clear();
    remote.clear();
    Address previous_end = 0;
    for (const Range& range : batch) {
      local.push_back({range.destination, range.size});
      // The kernel looks up the pages of each remote vector anew, so neighbours are joined.
      if (!remote.empty() && range.address == previous_end) {
        remote.back().iov_len += range.size;
      } else {
        remote.push_back(RemoteVector(range.address, range.size));
      }
      previous_end = range.address + range.size;
    }
    ssize_t copied =
        process_vm_readv(pid_, local.data(), local.size(), remote.data(), remote.size(), 0);
    for (const Range& range : batch) {
      copied -= static_cast<ssize_t>(range.size);
      if (copied < 0) return done;
      ++done;
    }
  }
  return done;
}

absl::Status ProcessMemory::CheckAccess() const {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote = RemoteVector(0, 1);
  // The kernel checks the permission before it finds that nothing is mapped at address 0.
  if (process_vm_readv(pid_, &local, 1, &remote, 1, 0) >= 0 || errno == EFAULT) {
    return absl::OkStatus();
  }
  if (errno == ESRCH) return absl::UnavailableError("the process has exited");
  if (errno == EPERM) {
    return absl::PermissionDeniedError(
        "not permitted to read its memory: it runs as another user or is not dumpable, or "
        "kernel.yama.ptrace_scope is above 1, or a container forbids process_vm_readv");
  }
  return ErrnoError("cannot read its memory");
}

void MemoryCache::Refresh() {
  std::vector<Address> wanted;
  for (const auto& [start, entry] : entries_) {
    if (entry.used) wanted.push_back(start);
  }
  std::sort(wanted.begin(), wanted.end());
  entries_.clear();
  entries_.reserve(wanted.size());
  blocks_.resize(wanted.size());
  block_uses_ = 0;

  std::vector<Memory::Range> ranges;
  ranges.reserve(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    ranges.push_back({wanted[i], kBlockSize, blocks_[i].data()});
  }
  // The blocks after one that has been unmapped are fetched when they are used.
  const size_t copied = memory_.ReadRanges(ranges);
  for (size_t i = 0; i < copied; ++i) entries_[wanted[i]] = {.index = i};
}

const char* MemoryCache::Block(Address start) {
  if (++block_uses_ > kMostBlockUses) return nullptr;
  if (const auto found = entries_.find(start); found != entries_.end()) {
    found->second.used = true;
    return blocks_[found->second.index].data();
  }
  ++misses_;
  std::array<char, kBlockSize> block;
  if (blocks_.size() >= kMostBlocks || !memory_.Read(start, block)) return nullptr;
  entries_[start] = {.index = blocks_.size(), .used = true};
  return blocks_.emplace_back(block).data();
}

bool MemoryCache::Copy(Address address, size_t size, void* destination) {
  for (size_t done = 0; done < size;) {
    const size_t offset = (address + done) % kBlockSize;
    const char* block = Block(address + done - offset);
    if (block == nullptr) {
      ++failures_;
      return false;
    }
    const size_t count = std::min(size - done, kBlockSize - offset);
    std::memcpy(static_cast<char*>(destination) + done, block + offset, count);
    done += count;
  }
  return true;
}

std::string MemoryCache::Bytes(Address address, size_t size) {
  std::string bytes(size, '\0');
  if (!Copy(address, size, bytes.data())) bytes.clear();
  return bytes;
}

std::vector<Address> MemoryCache::Words(Address address, size_t count) {
  std::vector<Address> words(count);
  if (!Copy(address, count * sizeof(Address), words.data())) words.clear();
  return words;
}

}  // namespace muster::inspect
