#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "muster/v1/watch.pb.h"

namespace muster {

// Makes the stacks of ranks that have joined a group, and are on one line of train.py.
inline v1::StackGroup RanksAt(const std::vector<int>& ranks, v1::StackGroup::Activity activity,
                              int line, double still_s = 8) {
  v1::StackGroup group;
  for (const int rank : ranks) {
    v1::MainProcess& member = *group.add_members();
    member.set_task(absl::StrCat("worker:", rank));
    member.set_host(absl::StrCat("n", rank));
  }
  group.set_activity(activity);
  group.set_still_s(activity == v1::StackGroup::RUNNING ? 0 : still_s);
  group.set_least_still_s(group.still_s());
  group.set_ranked(true);
  group.set_has_peers(true);
  v1::Frame& frame = *group.mutable_site()->mutable_frame();
  frame.set_file("/work/train.py");
  frame.set_function("main");
  frame.set_line(line);
  v1::ThreadStack& thread = *group.mutable_process()->add_threads();
  thread.set_main(true);
  *thread.add_frames() = frame;
  return group;
}

inline v1::Stacks StacksOf(const std::vector<v1::StackGroup>& groups) {
  v1::Stacks stacks;
  stacks.mutable_groups()->Add(groups.begin(), groups.end());
  return stacks;
}

}  // namespace muster
