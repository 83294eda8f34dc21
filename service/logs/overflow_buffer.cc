#include "service/logs/overflow_buffer.h"

#include <algorithm>
#include <utility>

#include "proto/limits.h"

namespace muster {

void OverflowBuffer::Add(v1::LogChunk chunk, LogLinks links, StreamEnd stored) {
  constexpr int64_t kCapacity = 16 * kMiB;
  constexpr int64_t kLeastCapacity = 256 * kKiB;
  Count(OutputSize(chunk) + LogFile::kOverhead);
  entries_.push_back({std::move(chunk), links, stored});
  while (entries_.size() > 1 && bytes_ > (*room_ < 0 ? kLeastCapacity : kCapacity)) {
    Count(-(OutputSize(entries_.front().chunk) + LogFile::kOverhead));
    entries_.pop_front();
  }
}

void OverflowBuffer::Clear() {
  Count(-bytes_);
  entries_ = {};
}

void OverflowBuffer::Count(int64_t bytes) {
  bytes_ += bytes;
  *room_ -= bytes;
}

bool OverflowBuffer::Find(int64_t serial, bool with_data, LogRecord& record) const {
  const auto entry = std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& held) {
    return held.links.serial < serial;
  });
  if (entry == entries_.end()) return false;
  record = {.position = kInMemory + entry->links.serial,
            .links = entry->links,
            .chunk = with_data ? entry->chunk : WithoutData(entry->chunk),
            .data_size = OutputSize(entry->chunk)};
  if (!Has(record.links.previous)) {
    record.links.previous = entry->stored.position;
    record.chunk.set_dropped(record.chunk.offset() - entry->stored.offset);
  }
  return true;
}

}  // namespace muster
