#pragma once

#include <functional>
#include <string>

#include "deploy/code/code.pb.h"

namespace muster {

// How the launcher's side of the code's way reaches its owner. All are called from the loop.
struct CodeHooks {
  // Sends a message to an agent, if that is still there.
  std::function<void(int node_rank, CodeMessage message)> send;
  // The user should read the text, and the record of the run should keep it.
  std::function<void(const std::string& text)> on_note;
  // The job must not start. The text says why, and what to do.
  std::function<void(const std::string& text)> on_refusal;
  // Says how far the snapshot has come, or nothing once it has arrived.
  std::function<void(const std::string& text)> on_activity;
};

}  // namespace muster
