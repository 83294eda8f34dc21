#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "muster/v1/agent.pb.h"
#include "proto/tasks.h"
#include "service/core/placement.h"
#include "service/core/roster.h"

namespace muster {

struct Task {
  bool placed() const { return seat.offer >= 0; }
  bool exited() const { return lost || state.phase() >= v1::TaskState::FINALIZING; }
  // Nothing more is to be waited for.
  bool closed() const { return lost || state.phase() == v1::TaskState::ENDED; }
  // Its command exited 0 of its own accord.
  bool succeeded() const {
    const v1::Exit& exit = state.exit();
    return state.has_exit() && exit.step() == v1::Exit::COMMAND && exit.code() == 0 &&
           !exit.induced();
  }

  int role = 0;
  int index = 0;
  // -1: it has none.
  int rank = -1;
  int local_rank = 0;
  // `offer` is a member's number.
  Seat seat;
  v1::TaskState state;
  bool lost = false;
  // Its last stderr blames a peer.
  bool lost_peer = false;
  absl::Time last_output = absl::InfinitePast();
};

// Half-open spans of places in Attempt::tasks(), rising and apart, so that equal sets
// of tasks compare equal.
using TaskSpans = std::vector<std::pair<int, int>>;

// The tasks of one placed attempt: who runs where, with which rank, and how far
// each has come. It keeps counts, so that no change costs more than its task.
class Attempt {
 public:
  // Seats name members of `roster` by number.
  Attempt(const record::Job& job, const Roster& roster, Seating seating);

  std::vector<Task>& tasks() { return tasks_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  absl::Span<const Task> TasksOfRole(int role) const;
  // Places in tasks().
  const std::vector<int>& TasksOn(const Member& member) const;
  // These return null if there is no such task, or it is not placed.
  Task* Find(const v1::TaskId& id);
  Task* InSlot(const Member& member, int slot);
  const Task* StdinTask() const { return stdin_task_; }

  // What the ranges cover. It fails if one of them covers nothing.
  absl::StatusOr<TaskSpans> Select(const TaskRanges& ranges) const;

  const v1::Shape& shape() const { return job_.shape(); }
  const v1::Role& RoleOf(const Task& task) const { return job_.shape().roles(task.role); }
  bool IsSidecar(const Task& task) const { return RoleOf(task).kind() == v1::Role::SIDECAR; }
  // Whether the job is done when all such tasks are: workers, or else services.
  bool Decides(const v1::Role& role) const { return role.kind() == deciding_kind_; }
  bool Decides(const Task& task) const { return Decides(RoleOf(task)); }
  const Member& MemberOf(const Task& task) const { return roster_.members()[task.seat.offer]; }
  v1::TaskId IdOf(const Task& task) const;
  // "worker:2 on n1".
  std::string Describe(const Task& task) const;
  const std::string& HostOf(const Member& member) const;
  std::string AddressOf(const Task& task) const;
  v1::TaskStatus StatusOf(const Task& task) const;

  // With no member, only the job-wide fields. Every `want` is left unset.
  v1::Placement PlacementOf(const Member* member) const;
  // A serialized v1::ClusterSpec, made once.
  const std::string& spec() const;
  // The same without the roles whose addresses would not fit in a variable.
  const std::string& short_spec() const;
  Seating seating() const;

  // Gives an unplaced sidecar a slot. The spec stays as it is.
  void SeatLate(Task& task, const Member& member, int slot);
  // Applies change(task), and keeps the counts in step.
  template <typename Change>
  void Update(Task& task, Change change) {
    Count(task, -1);
    change(task);
    Count(task, +1);
  }

  struct Counts {
    // Of the workers and services.
    int unready = 0;
    int unexited = 0;
    int open = 0;
    // Of the tasks that decide.
    int undecided = 0;
    int unsucceeded = 0;
    int open_sidecars = 0;
  };
  // The number of workers and services, and of the members that run any task.
  int size() const { return size_; }
  int hosts() const { return hosts_; }
  const Counts& counts() const { return counts_; }
  // The tasks that decide have all succeeded, and ended.
  bool Accomplished() const { return counts_.undecided == 0 && counts_.unsucceeded == 0; }

 private:
  struct Share {
    std::vector<int> tasks;
    // By slot: a place in tasks_, or -1.
    std::vector<int> slots;
    // Its place in node_sizes_, or -1.
    int node = -1;
  };

  void AddToShare(Task& task);
  void GiveRanks();
  void FindStandInHost();
  // Leaves out each role whose addresses, joined by commas, reach `limit` bytes.
  std::string MakeSpec(int64_t limit) const;
  void Count(const Task& task, int sign);

  const record::Job& job_;
  const Roster& roster_;
  v1::Role::Kind deciding_kind_ = v1::Role::SERVICE;
  std::vector<Task> tasks_;
  // Where each role starts in tasks_, and where the last ends.
  std::vector<int> role_starts_;
  // By member.
  std::vector<Share> shares_;
  // The number of ranked tasks on each node.
  std::vector<int> node_sizes_;
  int size_ = 0;
  int hosts_ = 0;
  int world_size_ = 0;
  const Task* master_ = nullptr;
  const Task* stdin_task_ = nullptr;
  // What a loopback host advertises where other hosts take part.
  std::string stand_in_host_;
  mutable std::optional<std::string> spec_;
  mutable std::optional<std::string> short_spec_;
  Counts counts_;
};

}  // namespace muster
