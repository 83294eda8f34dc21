#pragma once

#include <cstdint>
#include <string>

#include "base/event_loop.h"
#include "base/work_queue.h"
#include "client/agent/shell/core_access.h"

namespace muster {

// Feeds the job's stdin to the one task that reads it. What one attempt's task leaves unread goes
// to the next. Call its methods on the loop's thread; none blocks.
class InputFeed {
 public:
  // With `own_stdin` it passes on this process's stdin, and otherwise what Add() is given.
  InputFeed(EventLoop& loop, CoreAccess core, bool own_stdin)
      : loop_(loop), core_(std::move(core)), own_stdin_(own_stdin) {}
  // Closing the read end makes the thread that relays a terminal return.
  ~InputFeed() { pipe_.read.Reset(); }

  // Returns the task's stdin, which stays this object's, or -1 if no pipe can be made.
  int TaskEnd();
  // Bytes that come twice are passed on once.
  void Add(const v1::Input& input);

 private:
  void Write();

  EventLoop& loop_;
  const CoreAccess core_;
  const bool own_stdin_;
  Pipe pipe_;
  EventLoop::Subscription writable_;
  // `offset_` is as in AgentReport.input_offset, and `unwritten_` holds the bytes that follow it.
  int64_t offset_ = 0;
  std::string unwritten_;
  bool ends_after_unwritten_ = false;
  WorkQueue terminal_relay_;
};

}  // namespace muster
