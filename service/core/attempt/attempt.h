#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "proto/tasks.h"
#include "service/core/membership/roster.h"
#include "service/core/placement/placement.h"

namespace muster {

// One task in one attempt.
struct Task {
  // Only a sidecar can be without a host.
  bool placed() const { return assignment.offer >= 0; }
  bool exited() const { return lost || state.phase() >= v1::TaskState::FINALIZING; }
  // Whether there is nothing more of it to wait for, not even its finalizer.
  bool closed() const { return lost || state.phase() == v1::TaskState::ENDED; }
  // Whether its command exited 0 of its own accord.
  bool succeeded() const {
    const v1::Exit& exit = state.exit();
    return state.has_exit() && exit.step() == v1::Exit::COMMAND && exit.code() == 0 &&
           !exit.induced();
  }
  // The first fatal error in its output. The kind is NONE if none is known.
  const v1::TaskError& error() const {
    return state.has_exit() ? state.exit().error() : state.uncaught_error();
  }

  // Its role's place in the shape, and its index in that role.
  int role = 0;
  int index = 0;
  // The rank is -1 for a task that has none.
  int rank = -1;
  int local_rank = 0;
  // Its `offer` is a member's number.
  SlotAssignment assignment;
  // What its agent last reported.
  v1::TaskState state;
  // Its host was lost before it was seen to end.
  bool lost = false;
  absl::Time last_output = absl::InfinitePast();
};

using TaskList = std::vector<const Task*>;
// A set of tasks, as half-open spans of places in Attempt::tasks(). The spans rise and do not
// touch, so that equal sets compare equal.
using TaskSpans = std::vector<std::pair<int, int>>;

// The tasks of one placed attempt: which runs where, with which rank, and how far it has come. It
// decides nothing. It keeps counts, so that a change to one task costs O(1). Pointers to tasks stay
// valid for as long as the attempt, and the job and the roster must outlive it.
class Attempt {
 public:
  struct Counts {
    bool operator==(const Counts&) const = default;

    // These count workers and services that are not yet READY, exited() or closed().
    int unready = 0;
    int unexited = 0;
    int open = 0;
    // This counts those whose commands run and make no progress.
    int without_progress = 0;
    // These count deciding tasks that are not closed(), or have not succeeded().
    int undecided = 0;
    int unsucceeded = 0;
    // This counts placed sidecars that are not closed().
    int open_sidecars = 0;
  };

  // In `placement`, each `offer` is the number of a member of `roster`.
  Attempt(const record::Job& job, const Roster& roster, JobPlacement placement);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  // Applies change(task), and keeps the counts in step.
  template <typename Change>
  void Update(const Task& task, Change change) {
    Count(task, -1, counts_);
    change(tasks_[PlaceOf(task)]);
    Count(task, +1, counts_);
  }
  // Gives a slot to the unplaced sidecar at `place`. The cluster spec stays as it is.
  void AssignLate(int place, const Member& member, int slot);

  // All the tasks, by role in declared order and then by index.
  const std::vector<Task>& tasks() const { return tasks_; }
  int PlaceOf(const Task& task) const { return static_cast<int>(&task - tasks_.data()); }
  absl::Span<const Task> TasksOfRole(int role) const;
  const TaskList& TasksOn(const Member& member) const;
  // Whether any of the member's workers or services is not closed().
  bool HasOpenMainTask(const Member& member) const;
  TaskList TasksIn(const TaskSpans& spans) const;
  // Returns the workers and services for which `predicate` holds.
  template <typename Predicate>
  TaskList MainTasksWhere(Predicate predicate) const {
    TaskList found;
    for (const Task& task : tasks_) {
      if (!IsSidecar(task) && predicate(task)) found.push_back(&task);
    }
    return found;
  }
  // Returns the tasks that the ranges cover. Fails if one of them covers none.
  absl::StatusOr<TaskSpans> Select(const TaskRanges& ranges) const;
  // These return null if there is no such task, or it is not placed.
  const Task* Find(const v1::TaskId& id) const;
  const Task* InSlot(const Member& member, int slot) const;
  const Task* StdinTask() const { return stdin_task_; }

  const v1::Shape& shape() const { return job_.shape(); }
  const v1::Role& RoleOf(const Task& task) const { return shape().roles(task.role); }
  bool IsSidecar(const Task& task) const { return RoleOf(task).kind() == v1::Role::SIDECAR; }
  // The job is done when its deciding tasks are. They are the workers, or else the services.
  bool Decides(const v1::Role& role) const { return role.kind() == deciding_kind_; }
  bool Decides(const Task& task) const { return Decides(RoleOf(task)); }
  const Member& MemberOf(const Task& task) const {
    return roster_.members()[task.assignment.offer];
  }
  v1::TaskId IdOf(const Task& task) const;
  // These return text such as "worker:2 on n1" and "ps:0,worker:0-3".
  std::string Describe(const Task& task) const;
  std::string NameTasks(const TaskList& tasks) const;
  // Returns the first of those for one task, and the second for several.
  std::string NameWithHost(const TaskList& tasks) const {
    return tasks.size() == 1 ? Describe(*tasks[0]) : NameTasks(tasks);
  }
  // The IP address at which peers reach the member, and a task's `host:port`.
  const std::string& HostOf(const Member& member) const;
  std::string AddressOf(const Task& task) const;
  v1::TaskStatus StatusOf(const Task& task) const;

  // The member's part, with every `want` unset. For null, only the job-wide fields are set.
  v1::Placement PlacementOf(const Member* member) const;
  JobPlacement placement() const;
  // A serialized v1::ClusterSpec, which is made only once.
  const absl::Cord& spec() const;
  // The same without the roles whose addresses would not fit in an environment variable.
  const absl::Cord& short_spec() const;

  // The number of workers and services, and the number of members that run any task.
  int size() const { return size_; }
  int hosts() const { return hosts_; }
  const Counts& counts() const { return counts_; }
  // Whether the deciding tasks have all succeeded and ended.
  bool Accomplished() const { return counts_.undecided == 0 && counts_.unsucceeded == 0; }

  void CheckInvariants() const;

 private:
  // The tasks of one member.
  struct HostTasks {
    TaskList tasks;
    // A slot that has no task holds null.
    TaskList by_slot;
    // The member's node rank, or -1 if it has no ranked task.
    int node = -1;
  };

  void AddToHost(const Task& task);
  void GiveRanks();
  void FindLoopbackReplacement();
  // Leaves out each role whose addresses, joined by commas, reach `limit` bytes.
  std::string MakeSpec(int64_t limit) const;
  // Adds the task to `counts`, or with a `sign` of -1 takes it out again.
  void Count(const Task& task, int sign, Counts& counts) const;

  const record::Job& job_;
  const Roster& roster_;
  v1::Role::Kind deciding_kind_ = v1::Role::SERVICE;
  std::vector<Task> tasks_;
  // Where each role starts in tasks_, and where the last one ends.
  std::vector<int> role_starts_;
  // By member's number.
  std::vector<HostTasks> by_member_;
  // By node rank: the number of ranked tasks there.
  std::vector<int> node_sizes_;
  // The values of those fields in v1::Placement.
  std::string node_list_;
  std::string tasks_per_node_;
  int size_ = 0;
  int hosts_ = 0;
  int world_size_ = 0;
  // The task with rank 0.
  const Task* master_ = nullptr;
  const Task* stdin_task_ = nullptr;
  // The address that is advertised in place of a loopback address when other hosts take part.
  std::string loopback_replacement_;
  mutable std::optional<absl::Cord> spec_;
  mutable std::optional<absl::Cord> short_spec_;
  Counts counts_;
};

}  // namespace muster
