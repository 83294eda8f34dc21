#include "client/agent/output/echo.h"

#include <thread>
#include <utility>

#include "client/logs/renderer.h"

namespace muster {

Echo::Echo(const Wakeup& wakeup, std::string spool_directory)
    : wakeup_(wakeup), backlog_(std::move(spool_directory), {}, [&wakeup] { wakeup.Ring(); }) {}

void Echo::Push(const v1::LogChunk& chunk) {
  backlog_.Push(chunk);
  if (printing_.exchange(true)) return;
  std::thread([this] {
    Renderer renderer;
    for (Chunks chunks; !(chunks = backlog_.Pop(kMiB)).empty();) renderer.Write(chunks);
    renderer.Finish();
    printing_ = false;
    wakeup_.Ring();
  }).detach();
}

void Announcer::Call(const Hook& hook, std::string text) {
  constexpr size_t kMostWaiting = 1000;
  const std::lock_guard lock(mutex_);
  if (!hook || calls_.size() >= kMostWaiting) return;
  calls_.emplace_back([hook, text = std::move(text)] { hook(text); });
  if (calls_.size() == 1) std::thread([this] { Run(); }).detach();
}

bool Announcer::finished() const {
  const std::lock_guard lock(mutex_);
  return calls_.empty();
}

void Announcer::Run() {
  std::unique_lock lock(mutex_);
  for (; !calls_.empty(); calls_.pop_front()) {
    const std::function<void()> call = std::move(calls_.front());
    lock.unlock();
    call();
    lock.lock();
  }
  wakeup_.Ring();
}

}  // namespace muster
