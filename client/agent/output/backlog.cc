#include "client/agent/output/backlog.h"

#include <chrono>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "client/keeper/poller.h"

namespace muster {
namespace {

// With what it takes beside its data, which counts where lines come one by one.
int64_t ChunkCost(const v1::LogChunk& chunk) { return std::ssize(chunk.data()) + 256; }

}  // namespace

Backlog::Backlog(std::string spool_directory, Limits limits, std::function<void()> on_room)
    : limits_(limits), on_room_(std::move(on_room)), spool_(std::move(spool_directory)) {}

Backlog::~Backlog() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  filled_.notify_one();
  if (spiller_.joinable()) spiller_.join();
}

bool Backlog::full() const {
  const std::lock_guard lock(mutex_);
  return IsFull();
}

void Backlog::Push(v1::LogChunk chunk) {
  const std::lock_guard lock(mutex_);
  bytes_ += ChunkCost(chunk);
  memory_.push_back({std::move(chunk), MonotonicSeconds()});
  readable_.notify_one();
  if (!IsFull()) return;
  if (!spiller_.joinable()) spiller_ = std::thread([this] { SpillWhenStuck(); });
  filled_.notify_one();
}

Chunks Backlog::Pop(int64_t bytes) {
  Chunks chunks;
  const auto take = [&](v1::LogChunk chunk) {
    bytes -= ChunkCost(chunk);
    *chunks.Add() = std::move(chunk);
  };
  while (chunks.empty()) {
    std::unique_lock lock(mutex_);
    readable_.wait(lock, [&] { return !memory_.empty() || spooled_ || interrupted_; });
    if (memory_.empty() && !spooled_) {
      interrupted_ = false;
      break;
    }
    lock.unlock();
    const std::lock_guard spool_lock(spool_mutex_);
    while (bytes > 0 && !spool_.empty()) {
      if (std::optional<v1::LogChunk> chunk = spool_.Pop()) take(*std::move(chunk));
    }
    lock.lock();
    spooled_ = !spool_.empty();
    stuck_ = false;
    while (bytes > 0 && !memory_.empty()) take(TakeOldest().chunk);
  }
  return chunks;
}

void Backlog::Interrupt() {
  const std::lock_guard lock(mutex_);
  interrupted_ = true;
  readable_.notify_one();
}

Backlog::Held Backlog::TakeOldest() {
  const bool was_full = IsFull();
  Held held = std::move(memory_.front());
  memory_.pop_front();
  bytes_ -= ChunkCost(held.chunk);
  if (was_full && !IsFull()) on_room_();
  return held;
}

void Backlog::PutBack(Held held) {
  bytes_ += ChunkCost(held.chunk);
  memory_.push_front(std::move(held));
}

void Backlog::SpillWhenStuck() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    if (!IsFull()) {
      filled_.wait(lock);
    } else if (const double left_s =
                   memory_.front().since + limits_.patience_s - MonotonicSeconds();
               left_s > 0 && !stuck_) {
      filled_.wait_for(lock, std::chrono::duration<double>(left_s));
    } else {
      stuck_ = true;
      size_t count = memory_.size();
      lock.unlock();
      while (count > 0 && SpillOldest()) --count;
      lock.lock();
    }
  }
}

bool Backlog::SpillOldest() {
  const std::lock_guard spool_lock(spool_mutex_);
  std::unique_lock lock(mutex_);
  if (memory_.empty()) return false;
  Held held = TakeOldest();
  spooled_ = true;
  lock.unlock();
  if (spool_.Push(held.chunk).ok()) return true;
  lock.lock();
  PutBack(std::move(held));
  DropOldest();
  return false;
}

// Keeps the newer half. What is dropped of each stream becomes one empty chunk,
// which has the count and any end.
void Backlog::DropOldest() {
  std::map<std::tuple<int, std::string, int, int>, v1::LogChunk> gaps;
  while (bytes_ > limits_.memory / 2) {
    v1::LogChunk chunk = TakeOldest().chunk;
    v1::LogChunk& gap =
        gaps[{chunk.attempt(), chunk.task().role(), chunk.task().index(), chunk.stream()}];
    chunk.set_dropped(gap.dropped() + chunk.dropped() + std::ssize(chunk.data()));
    chunk.set_offset(chunk.offset() + std::ssize(chunk.data()));
    std::string().swap(*chunk.mutable_data());
    gap = std::move(chunk);
  }
  for (auto gap = gaps.rbegin(); gap != gaps.rend(); ++gap) {
    PutBack({std::move(gap->second), MonotonicSeconds()});
  }
}

}  // namespace muster
