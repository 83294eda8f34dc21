#include "deploy/launch/event_loop.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "glog/logging.h"

namespace muster {

absl::Duration SteadyTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

EventLoop::Subscription& EventLoop::Subscription::operator=(Subscription&& other) noexcept {
  if (loop_ != nullptr) loop_->entries_.erase(id_);
  loop_ = std::exchange(other.loop_, nullptr);
  id_ = other.id_;
  return *this;
}

EventLoop::Subscription::~Subscription() {
  if (loop_ != nullptr) loop_->entries_.erase(id_);
}

EventLoop::EventLoop() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  PCHECK(wake_.valid());
  woken_ = OnReadable(wake_.get(), [this] { RunPosted(); });
}

EventLoop::Subscription EventLoop::OnReadable(int fd, Callback callback) {
  return Add({.fd = fd, .events = POLLIN, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::OnWritable(int fd, Callback callback) {
  return Add({.fd = fd, .events = POLLOUT, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::After(absl::Duration delay, Callback callback) {
  return Add({.due = SteadyTime() + delay, .callback = std::move(callback)});
}

EventLoop::Subscription EventLoop::Add(Entry entry) {
  entries_.emplace(++last_id_, std::move(entry));
  return {this, last_id_};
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
  std::vector<pollfd> descriptors;
  std::vector<uint64_t> ready;
  absl::Duration wake = absl::InfiniteDuration();
  for (const auto& [id, entry] : entries_) {
    if (entry.fd >= 0) descriptors.push_back({.fd = entry.fd, .events = entry.events});
    wake = std::min(wake, entry.due);
  }
  const timespec timeout =
      absl::ToTimespec(std::clamp(wake - SteadyTime(), absl::ZeroDuration(), absl::Hours(24)));
  ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);

  const absl::Duration now = SteadyTime();
  auto descriptor = descriptors.begin();
  for (const auto& [id, entry] : entries_) {
    if (entry.fd >= 0 ? (descriptor++)->revents != 0 : entry.due <= now) ready.push_back(id);
  }
  for (const uint64_t id : ready) {
    const auto entry = entries_.find(id);
    if (entry == entries_.end()) continue;
    // A copy, since the callback may drop its own subscription.
    const Callback callback = entry->second.callback;
    if (entry->second.fd < 0) entries_.erase(entry);
    callback();
  }
}

}  // namespace muster
