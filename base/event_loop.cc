#include "base/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "glog/logging.h"

namespace muster {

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
  return Add({.fd = fd, .direction = kRead, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::OnWritable(int fd, Callback callback) {
  return Add({.fd = fd, .direction = kWrite, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::At(absl::Time time, Callback callback) {
  return Add({.due = time, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::After(absl::Duration delay, Callback callback) {
  return At(MonotonicNow() + delay, std::move(callback));
}

EventLoop::Subscription EventLoop::Add(Entry entry) {
  const uint64_t id = ++last_id_;
  if (entry.fd < 0) {
    timers_.emplace(entry.due, id);
  } else {
    SetWatcher(entry.fd, entry.direction, id);
  }
  entries_.emplace(id, std::move(entry));
  return {this, id};
}

void EventLoop::Remove(uint64_t id) {
  const auto entry = entries_.extract(id);
  if (entry.empty()) return;
  timers_.erase({entry.mapped().due, id});
  if (entry.mapped().fd >= 0) SetWatcher(entry.mapped().fd, entry.mapped().direction, 0);
}

void EventLoop::SetWatcher(int fd, Direction direction, uint64_t id) {
  const auto [found, added] = watchers_.try_emplace(fd);
  std::array<uint64_t, 2>& ids = found->second;
  CHECK(id == 0 || ids[direction] == 0) << "descriptor " << fd << " is watched twice";
  ids[direction] = id;
  epoll_event event = {.data = {.fd = fd}};
  if (ids[kRead] != 0) event.events |= EPOLLIN;
  if (ids[kWrite] != 0) event.events |= EPOLLOUT;
  if (event.events == 0) {
    watchers_.erase(found);
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  } else {
    PCHECK(epoll_ctl(epoll_.get(), added ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, &event) == 0);
  }
}

void EventLoop::Post(Callback callback) {
  // The lock covers the write too, since the loop may be destroyed once it has made the callback.
  const MutexLock lock(mutex_);
  posted_.push_back(std::move(callback));
  if (posted_.size() == 1) eventfd_write(wake_.get(), 1);
}

void EventLoop::RunPosted() {
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
  std::vector<Callback> posted;
  {
    const MutexLock lock(mutex_);
    posted.swap(posted_);
  }
  for (const Callback& callback : posted) callback();
}

bool EventLoop::RunUntil(const std::function<bool()>& done, absl::Duration timeout) {
  const Subscription time_left = After(timeout, [] {});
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
      std::clamp(timers_.begin()->first - MonotonicNow(), absl::ZeroDuration(), absl::Hours(24));
  const int64_t wait_ms = absl::ToInt64Milliseconds(absl::Ceil(wait, absl::Milliseconds(1)));
  std::array<epoll_event, 64> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(wait_ms));

  std::vector<uint64_t> ready;
  for (int i = 0; i < count; ++i) {
    const std::array<uint64_t, 2>& ids = watchers_.at(int{events[i].data.fd});
    if ((events[i].events & ~EPOLLOUT) != 0) ready.push_back(ids[kRead]);
    if ((events[i].events & ~EPOLLIN) != 0) ready.push_back(ids[kWrite]);
  }
  const absl::Time now = MonotonicNow();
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

SignalWatch::SignalWatch(EventLoop& loop, const std::vector<int>& signals,
                         std::function<void(int)> on_signal)
    : reader_(signals) {
  readable_ = loop.OnReadable(reader_.fd(), [this, on_signal = std::move(on_signal)] {
    for (const int signal : reader_.Take()) on_signal(signal);
  });
}

}  // namespace muster
