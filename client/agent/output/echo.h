// What an agent shows its own user. Terminals and pipes can block, so all of it
// happens on threads of its own, which start when there is something to show.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "client/agent/output/backlog.h"
#include "client/agent/wakeup.h"

namespace muster {

// Prints tasks' output. It must not be destroyed unless finished().
class Echo {
 public:
  Echo(const Wakeup& wakeup, std::string spool_directory);

  bool full() const { return backlog_.full(); }
  void Push(const v1::LogChunk& chunk);

  // No more is to come. It rings when it has finished().
  void Close() { backlog_.Interrupt(); }
  bool finished() const { return !printing_; }

 private:
  const Wakeup& wakeup_;
  Backlog backlog_;
  std::atomic<bool> printing_ = false;
};

// Calls hooks in order. It must not be destroyed unless finished().
class Announcer {
 public:
  using Hook = std::function<void(const std::string&)>;

  explicit Announcer(const Wakeup& wakeup) : wakeup_(wakeup) {}

  // Does nothing if the hook is empty, or if very many calls wait already.
  void Call(const Hook& hook, std::string text);
  // It rings whenever this becomes true.
  bool finished() const;

 private:
  void Run();

  const Wakeup& wakeup_;
  mutable std::mutex mutex_;
  // The first is in progress.
  std::deque<std::function<void()>> calls_;
};

}  // namespace muster
