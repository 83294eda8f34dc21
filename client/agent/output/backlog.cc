#include "client/agent/output/backlog.h"

#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "base/clock.h"
#include "base/diagnostics.h"

namespace muster {
namespace {

// Counts a chunk's own fields too, which matter where lines come one by one.
int64_t ChunkCost(const v1::LogChunk& chunk) { return std::ssize(chunk.data()) + 256; }

}  // namespace

Backlog::~Backlog() {
  const MutexLock lock(mutex_);
  closing_ = true;
  filled_.NotifyAll();
}

bool Backlog::full() const {
  const MutexLock lock(mutex_);
  return IsFull();
}

void Backlog::Push(v1::LogChunk chunk) {
  const MutexLock lock(mutex_);
  bytes_ += ChunkCost(chunk);
  memory_.push_back({std::move(chunk), MonotonicNow()});
  readable_.NotifyAll();
  if (!IsFull()) return;
  filled_.NotifyAll();
  if (spiller_started_) return;
  spiller_started_ = true;
  spiller_.Post([this] {
    while (size_t count = AwaitSpill()) {
      while (count > 0 && SpillOldest()) --count;
    }
  });
}

// Returns false if it was interrupted instead.
bool Backlog::AwaitChunks() {
  const MutexLock lock(mutex_);
  while (memory_.empty() && !spooled_ && !interrupted_) readable_.Wait(mutex_);
  if (!memory_.empty() || spooled_) return true;
  interrupted_ = false;
  return false;
}

Chunks Backlog::Pop(int64_t bytes) {
  Chunks chunks;
  const auto take = [&](v1::LogChunk chunk) {
    bytes -= ChunkCost(chunk);
    *chunks.Add() = std::move(chunk);
  };
  while (chunks.empty() && AwaitChunks()) {
    const MutexLock spool_lock(spool_mutex_);
    while (bytes > 0 && !spool_.empty()) {
      if (std::optional<v1::LogChunk> chunk = spool_.Pop()) take(*std::move(chunk));
    }
    const MutexLock lock(mutex_);
    spooled_ = !spool_.empty();
    consumer_stuck_ = false;
    while (bytes > 0 && !memory_.empty()) take(TakeOldest().chunk);
  }
  return chunks;
}

void Backlog::Interrupt() {
  const MutexLock lock(mutex_);
  interrupted_ = true;
  readable_.NotifyAll();
}

Backlog::Queued Backlog::TakeOldest() {
  Queued queued = std::move(memory_.front());
  memory_.pop_front();
  bytes_ -= ChunkCost(queued.chunk);
  return queued;
}

void Backlog::PutBack(Queued queued) {
  bytes_ += ChunkCost(queued.chunk);
  memory_.push_front(std::move(queued));
}

// Blocks until chunks must move to disk, and returns how many. Returns 0 when the backlog closes.
size_t Backlog::AwaitSpill() {
  const MutexLock lock(mutex_);
  while (!closing_) {
    const absl::Time due =
        IsFull() ? memory_.front().since + limits_.spill_after : absl::InfiniteFuture();
    if (IsFull() && (consumer_stuck_ || MonotonicNow() >= due)) {
      consumer_stuck_ = true;
      return memory_.size();
    }
    filled_.Wait(mutex_, due - MonotonicNow());
  }
  return 0;
}

bool Backlog::SpillOldest() {
  const MutexLock spool_lock(spool_mutex_);
  Queued oldest;
  {
    const MutexLock lock(mutex_);
    if (memory_.empty() || closing_) return false;
    oldest = TakeOldest();
    spooled_ = true;
  }
  const absl::Status written = spool_.Push(oldest.chunk);
  if (written.ok()) return true;
  LOG_EVERY_N(WARNING, 100) << "dropping output: " << written.message();
  const MutexLock lock(mutex_);
  PutBack(std::move(oldest));
  DropOldest();
  return false;
}

// Keeps the newer half. What is dropped of each stream becomes one empty chunk,
// which has the count and any end.
void Backlog::DropOldest() {
  std::map<std::tuple<int, std::string, int, int>, v1::LogChunk> gaps;
  while (bytes_ > limits_.memory_bytes / 2) {
    v1::LogChunk chunk = TakeOldest().chunk;
    v1::LogChunk& gap =
        gaps[{chunk.attempt(), chunk.task().role(), chunk.task().index(), chunk.stream()}];
    chunk.set_dropped(gap.dropped() + chunk.dropped() + std::ssize(chunk.data()));
    chunk.set_offset(chunk.offset() + std::ssize(chunk.data()));
    std::string().swap(*chunk.mutable_data());
    gap = std::move(chunk);
  }
  for (auto gap = gaps.rbegin(); gap != gaps.rend(); ++gap) {
    PutBack({std::move(gap->second), MonotonicNow()});
  }
}

}  // namespace muster
