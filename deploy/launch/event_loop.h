#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/file.h"

namespace muster {

// Calls back, on one thread, when descriptors are ready and timers are due.
// Callbacks must not block. Only Post() may be called from another thread.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  // The callback is made only while this lives, which must not be longer than
  // the loop. A callback may drop any subscription, its own too.
  class [[nodiscard]] Subscription {
   public:
    Subscription() = default;
    Subscription(Subscription&& other) noexcept { *this = std::move(other); }
    Subscription& operator=(Subscription&& other) noexcept;
    ~Subscription();

    // False once it is dropped, or its timer has fired.
    bool active() const { return loop_ != nullptr && loop_->entries_.contains(id_); }

   private:
    friend class EventLoop;
    Subscription(EventLoop* loop, uint64_t id) : loop_(loop), id_(id) {}

    EventLoop* loop_ = nullptr;
    uint64_t id_ = 0;
  };

  EventLoop();

  // For a pipe or a socket, which has one subscription at a time and outlives it. An
  // error or a hang-up counts as ready.
  Subscription OnReadable(int fd, Callback callback);
  Subscription OnWritable(int fd, Callback callback);
  // Once.
  Subscription After(absl::Duration delay, Callback callback);
  void Post(Callback callback);

  // Runs until `done`, and returns false if `limit` passes first.
  bool RunUntil(const std::function<bool()>& done, absl::Duration limit = absl::InfiniteDuration());
  // Makes the callbacks that are due now, without waiting.
  void RunDue();

 private:
  struct Entry {
    int fd = -1;
    uint32_t events = 0;
    absl::Duration due = absl::InfiniteDuration();
    Callback callback;
  };

  Subscription Add(Entry entry);
  void Remove(uint64_t id);
  void RunOnce();
  void RunPosted();

  Fd epoll_;
  std::map<uint64_t, Entry> entries_;
  // When each timer is due, and its id.
  std::set<std::pair<absl::Duration, uint64_t>> timers_;
  uint64_t last_id_ = 0;

  Fd wake_;
  Subscription woken_;
  std::mutex mutex_;
  std::vector<Callback> posted_;
};

// The time since some fixed moment, on a clock that is never set.
absl::Duration SteadyTime();

}  // namespace muster
