#include "deploy/launch/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "glog/logging.h"

namespace muster {

absl::Duration SteadyTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

EventLoop::Subscription& EventLoop::Subscription::operator=(Subscription&& other) noexcept {
  if (loop_ != nullptr) loop_->Remove(id_);
  loop_ = std::exchange(other.loop_, nullptr);
  id_ = other.id_;
  return *this;
}

EventLoop::Subscription::~Subscription() {
  if (loop_ != nullptr) loop_->Remove(id_);
}

EventLoop::EventLoop()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  PCHECK(epoll_.valid() && wake_.valid());
  woken_ = OnReadable(wake_.get(), [this] { RunPosted(); });
}

EventLoop::Subscription EventLoop::OnReadable(int fd, Callback callback) {
  return Add({.fd = fd, .events = EPOLLIN, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::OnWritable(int fd, Callback callback) {
  return Add({.fd = fd, .events = EPOLLOUT, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::After(absl::Duration delay, Callback callback) {
  return Add({.due = SteadyTime() + delay, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::Add(Entry entry) {
  const uint64_t id = ++last_id_;
  if (entry.fd < 0) {
    timers_.emplace(entry.due, id);
  } else {
    epoll_event event = {.events = entry.events, .data = {.u64 = id}};
    PCHECK(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, entry.fd, &event) == 0);
  }
  entries_.emplace(id, std::move(entry));
  return {this, id};
}

void EventLoop::Remove(uint64_t id) {
  const auto entry = entries_.extract(id);
  if (entry.empty()) return;
  timers_.erase({entry.mapped().due, id});
  if (entry.mapped().fd >= 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, entry.mapped().fd, nullptr);
}

void EventLoop::Post(Callback callback) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(callback));
  }
  eventfd_write(wake_.get(), 1);
}

void EventLoop::RunPosted() {
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
  std::vector<Callback> posted;
  {
    const std::lock_guard lock(mutex_);
    posted.swap(posted_);
  }
  for (const Callback& callback : posted) callback();
}

bool EventLoop::RunUntil(const std::function<bool()>& done, absl::Duration limit) {
  const Subscription time_left = After(limit, [] {});
  while (!done()) {
    if (!time_left.active()) return false;
    RunOnce();
  }
  return true;
}

void EventLoop::RunDue() {
  RunUntil([] { return false; }, absl::ZeroDuration());
}

void EventLoop::RunOnce() {
  // RunUntil() keeps a timer, so there is one.
  const absl::Duration wait =
      std::clamp(timers_.begin()->first - SteadyTime(), absl::ZeroDuration(), absl::Hours(24));
  const int64_t wait_ms = absl::ToInt64Milliseconds(absl::Ceil(wait, absl::Milliseconds(1)));
  std::array<epoll_event, 64> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(wait_ms));

  std::vector<uint64_t> ready(std::max(count, 0));
  for (size_t i = 0; i < ready.size(); ++i) ready[i] = events[i].data.u64;
  const absl::Duration now = SteadyTime();
  for (auto timer = timers_.begin(); timer != timers_.end() && timer->first <= now; ++timer) {
    ready.push_back(timer->second);
  }
  std::ranges::sort(ready);
  for (const uint64_t id : ready) {
    const auto entry = entries_.find(id);
    if (entry == entries_.end()) continue;
    // A copy, since the callback may drop its own subscription.
    const Callback callback = entry->second.callback;
    if (entry->second.fd < 0) Remove(id);
    callback();
  }
}

}  // namespace muster
