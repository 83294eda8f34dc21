// The job's stdin, for the one task that reads it.
#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "client/keeper/poller.h"
#include "muster/v1/agent.pb.h"

namespace muster {

// What one attempt's task leaves unread goes to the next.
class InputFeed {
 public:
  // With `own_stdin` it passes on this process's stdin, and otherwise what Add() gets.
  explicit InputFeed(bool own_stdin) : own_stdin_(own_stdin) {}

  // The task's stdin, which stays this object's; or -1 if no pipe can be made.
  int TaskEnd();

  // Bytes that come twice are passed on once.
  void Add(const v1::Input& input);
  void Watch(Poller& poller);
  // As AgentReport.input_offset.
  int64_t offset() const { return offset_; }

 private:
  void Write();

  const bool own_stdin_;
  Pipe pipe_;
  // What follows `offset_`.
  std::string waiting_;
  bool end_waits_ = false;
  int64_t offset_ = 0;
};

}  // namespace muster
