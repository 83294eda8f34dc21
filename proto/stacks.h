// Merges stacks and profiles. An agent does that for its own tasks, and the server for its agents.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/watch.pb.h"

namespace muster {

// Returns "train.py:49". Hosts may keep a program in different directories, so those are left out.
std::string FileAndLine(const v1::Frame& frame);

// Returns text that is equal for two processes if and only if they are alike: they have the same
// main stack, and their other threads are in the same places of the user's code.
std::string ProcessKey(const v1::ProcessStack& process);

// Returns the process's main thread, or an empty one if it has none.
const v1::ThreadStack& MainThread(const v1::ProcessStack& process);

// Returns the members' tasks, each once, by role and index.
std::vector<v1::TaskId> TasksOf(const std::vector<const v1::MainProcess*>& members);

// Cuts stacks down to some tens of kilobytes, since a verdict is stored and is sent to every agent.
// It keeps the first groups, and of their threads those that are in the user's code.
v1::Stacks AbridgeStacks(v1::Stacks stacks);

// Collects parts of a job's stacks into one whole. Its memory grows with the number of tasks, but
// holds only a bounded number of stacks and profiles.
class StacksMerger {
 public:
  void Add(v1::Stacks part);
  // Returns the whole, with the largest groups and profiles first.
  v1::Stacks Finish() &&;

 private:
  void AddGroup(v1::StackGroup group);
  void AddProfile(v1::Profile profile);

  v1::Stacks merged_;
  // Each group's place in `merged_`, by its key.
  absl::flat_hash_map<std::string, int> places_;
};

}  // namespace muster
