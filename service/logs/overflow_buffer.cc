#include "service/logs/overflow_buffer.h"

#include <algorithm>
#include <utility>

#include "proto/limits.h"

namespace muster {

void OverflowBuffer::Add(v1::LogChunk chunk, LogLinks links, StreamEnd stored) {
  constexpr int64_t kCapacity = 16 * kMiB;
  bytes_ += OutputSize(chunk) + LogFile::kOverhead;
  entries_.push_back({std::move(chunk), links, stored});
  while (bytes_ > kCapacity) {
    bytes_ -= OutputSize(entries_.front().chunk) + LogFile::kOverhead;
    entries_.pop_front();
  }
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
