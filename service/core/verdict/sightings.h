#pragma once

#include <string>
#include <vector>

#include "service/core/attempt/attempt.h"

namespace muster {

// What a living task was seen to do.
struct Sighting {
  // Where a task has several main processes, the highest value speaks for it.
  enum Conduct {
    // It has no Python stack, or its agent gave none.
    kUnknown,
    // It is in a call that waits for its peers.
    kWaiting,
    // It is in a call that may wait for them unseen, such as one for a GPU.
    kMayWait,
    kRunning,
    kStuck,
    // It handles an exception, or its interpreter is exiting.
    kEnding,
    // A signal or a debugger has stopped it.
    kStopped,
  };

  Conduct conduct = kUnknown;
  // The number of looks in which it was seen.
  int looks = 0;
  // How long it had run no Python code, at the last of them.
  absl::Duration still;
  // Such as "train.py:49 in main". It may be empty.
  std::string place;
};

// Sums up several looks at an attempt's living tasks. One look is not enough, since a task that
// waits by polling is seen outside its wait now and then. A look costs O(tasks).
class Sightings {
 public:
  explicit Sightings(const Attempt& attempt) : attempt_(attempt) {}

  void Add(v1::Stacks look);

  const Sighting& Of(const Task& task) const;
  int looks() const { return looks_; }
  // The latest look that showed any task.
  const v1::Stacks& stacks() const { return stacks_; }

 private:
  const Attempt& attempt_;
  // By place in Attempt::tasks(). It is empty before the first look.
  std::vector<Sighting> by_place_;
  int looks_ = 0;
  v1::Stacks stacks_;
};

// Returns words that follow a task's name, such as "was stuck at train.py:49 in main".
std::string DescribeSighting(const Sighting& sighting);

}  // namespace muster
