#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/mutex.h"
#include "base/signal_reader.h"

namespace muster {

// Makes callbacks, all on the thread that runs it, when descriptors are ready and timers are due.
// Those that are due together are made in the order in which they were subscribed. A callback must
// not block. Only Post() may be called from another thread.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  // A callback is made only while its subscription lives, which must not be longer than the loop.
  // A callback may drop any subscription, its own too.
  class [[nodiscard]] Subscription {
   public:
    Subscription() = default;
    Subscription(Subscription&& other) noexcept { *this = std::move(other); }
    Subscription& operator=(Subscription&& other) noexcept;
    ~Subscription();

    // Returns false once the subscription was dropped, or its timer has fired.
    bool active() const { return loop_ != nullptr && loop_->entries_.contains(id_); }

   private:
    friend class EventLoop;
    Subscription(EventLoop* loop, uint64_t id) : loop_(loop), id_(id) {}

    EventLoop* loop_ = nullptr;
    uint64_t id_ = 0;
  };

  EventLoop();

  // `fd` is a pipe, socket or the like, and not a regular file. It must outlive the subscription,
  // and has at most one for reading and one for writing. An error or a hang-up counts as ready.
  Subscription OnReadable(int fd, Callback callback);
  Subscription OnWritable(int fd, Callback callback);
  // These call back once. `time` is on the clock of MonotonicNow(), and may be infinite.
  Subscription At(absl::Time time, Callback callback);
  Subscription After(absl::Duration delay, Callback callback);
  // Has the loop's thread make the callback. Thread-safe.
  void Post(Callback callback);

  // Runs until `done`, which it asks before each wait. Returns false if `timeout` passes first.
  bool RunUntil(const std::function<bool()>& done,
                absl::Duration timeout = absl::InfiniteDuration());
  // Makes the callbacks that are due now, without waiting.
  void RunDue();

 private:
  enum Direction { kRead, kWrite };
  struct Entry {
    // -1 for a timer.
    int fd = -1;
    Direction direction = kRead;
    absl::Time due = absl::InfiniteFuture();
    Callback callback;
  };

  Subscription Add(Entry entry);
  void Remove(uint64_t id);
  void SetWatcher(int fd, Direction direction, uint64_t id);
  void RunOnce();
  void RunPosted();

  Fd epoll_;
  std::map<uint64_t, Entry> entries_;
  // For each descriptor and Direction, the id of the subscription, or 0.
  absl::flat_hash_map<int, std::array<uint64_t, 2>> watchers_;
  // When each timer is due, and its id.
  std::set<std::pair<absl::Time, uint64_t>> timers_;
  uint64_t last_id_ = 0;

  Fd wake_;
  Subscription woken_;
  Mutex mutex_;
  std::vector<Callback> posted_ ABSL_GUARDED_BY(mutex_);
};

// Blocks signals, and passes each that arrives to a callback on the loop. Make it before any thread
// that does not block them.
class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, const std::vector<int>& signals,
              std::function<void(int signal)> on_signal);

 private:
  const SignalReader reader_;
  EventLoop::Subscription readable_;
};

}  // namespace muster
