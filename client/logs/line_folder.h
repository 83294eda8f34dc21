// Gathers the lines that several tasks print, so that each is shown once.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// A task's n-th copy of a line is folded with the other tasks' n-th. Each task's
// lines keep their order, unless two tasks print the same lines in different orders.
class LineFolder {
 public:
  struct Line {
    // Such as "worker:0-63".
    std::string tasks;
    // Such as "gpu[01-08]", if the folder names hosts.
    std::string hosts;
    v1::LogChunk::Stream stream;
    // When the first of them printed it.
    double time;
    absl::string_view text;
  };

  explicit LineFolder(bool names_hosts = false) : names_hosts_(names_hosts) {}

  // `label` gives the task, host, stream and time.
  void Add(const v1::LogChunk& label, absl::string_view text, absl::Time now);
  // Hands over the lines added up to `before`, and more if too many are held.
  void Release(absl::Time before, absl::FunctionRef<void(const Line&)> show);
  bool empty() const { return groups_.empty(); }

 private:
  // One line, and the tasks that have printed it.
  struct Group {
    // The key is the stream as one byte, then the text.
    std::string key;
    double time = 0;
    absl::Time added;
    // Indices into `tasks_`, in rising order.
    absl::InlinedVector<int, 4> tasks;
    // The ids of the groups that hold its tasks' previous lines.
    absl::InlinedVector<int64_t, 2> after;
    bool visited = false;
  };
  struct Task {
    v1::TaskId id;
    // The printer releases all lines before those of another attempt, which may have other hosts.
    std::string host;
    int64_t last_group = -1;
  };

  Group& At(int64_t id) { return groups_[id - first_id_]; }
  int NumberOf(const v1::TaskId& task);
  std::string HostsOf(const Group& group) const;
  void Show(int64_t id, absl::FunctionRef<void(const Line&)> show);

  const bool names_hosts_;
  std::vector<Task> tasks_;
  absl::flat_hash_map<std::pair<std::string, int>, int> numbers_;
  std::deque<Group> groups_;
  int64_t first_id_ = 0;
  // The ids of the groups with each key, rising. Released ones may linger.
  absl::flat_hash_map<std::string, std::vector<int64_t>> by_key_;
  int64_t bytes_ = 0;
};

}  // namespace muster
