#include "service/core/barriers.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "proto/limits.h"
#include "service/core/lost_peer.h"

namespace muster {
namespace {

// What the request means by its participants.
TaskRanges ParticipantsOf(const v1::BarrierRequest& request, const v1::Shape& shape) {
  if (!request.participants().empty()) return request.participants();
  TaskRanges workers;
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() == v1::Role::WORKER) workers.Add()->set_role(role.name());
  }
  return workers;
}

bool SameRanges(const TaskRanges& a, const TaskRanges& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& x, const auto& y) {
    return x.role() == y.role() && x.first() == y.first() && x.has_last() == y.has_last() &&
           x.last() == y.last();
  });
}

std::vector<v1::TaskId> Select(const TaskRanges& ranges, const Attempt& attempt) {
  std::vector<v1::TaskId> tasks;
  for (const Task& task : attempt.tasks()) {
    v1::TaskId id = attempt.IdOf(task);
    if (Matches(ranges, id)) tasks.push_back(std::move(id));
  }
  return tasks;
}

absl::Status ParticipantExited(const std::string& name, const v1::TaskId& task) {
  return absl::AbortedError(
      absl::StrCat("barrier ", Quoted(name), kBarrierBroken, TaskName(task), " has exited"));
}

}  // namespace

absl::Status Barriers::Restore(const JobRows& rows) {
  return ReadNamedRows<record::Barrier>(rows, kBarrierRows, [&](std::string name, auto record) {
    history_.emplace(std::move(name), std::move(record));
  });
}

bool Barriers::AnswerAtOnce(CallId call, const v1::BarrierRequest& request) {
  if (const auto barrier = history_.find(request.name()); barrier != history_.end()) {
    const auto pass = barrier->second.passes().find(TaskName(request.task()));
    if (pass != barrier->second.passes().end() && !request.request_id().empty() &&
        pass->second.request_id() == request.request_id()) {
      v1::BarrierResponse response;
      response.set_round(pass->second.round());
      context_.waiters.Answer(call, response, context_.outbox.gate());
      return true;
    }
  }
  if (!aborted_.ok()) context_.waiters.Fail(call, aborted_);
  return !aborted_.ok();
}

absl::StatusOr<Barriers::Round*> Barriers::Open(const v1::BarrierRequest& request,
                                                const Attempt& attempt) {
  if (static_cast<int64_t>(request.name().size()) > kMaxKeyBytes ||
      request.request_id().size() > kMaxIdBytes) {
    return absl::OutOfRangeError(absl::StrCat("a barrier's name has at most ", kMaxKeyBytes,
                                              " bytes, and a request id ", kMaxIdBytes));
  }
  TaskRanges participants = ParticipantsOf(request, attempt.shape());
  if (!Matches(participants, request.task())) {
    return InvalidArgument(TaskName(request.task()), " is not among the participants of barrier ",
                           Quoted(request.name()), ", which are the workers unless you name them");
  }
  if (const auto open = rounds_.find(request.name()); open != rounds_.end()) {
    if (SameRanges(participants, open->second.participants)) return &open->second;
    return absl::FailedPreconditionError(
        absl::StrCat("barrier ", Quoted(request.name()), " is waiting for ",
                     FormatTasks(Select(open->second.participants, attempt)), ", but ",
                     TaskName(request.task()), " named other participants"));
  }
  for (const v1::TaskId& task : exited_) {
    if (Matches(participants, task)) return ParticipantExited(request.name(), task);
  }
  const size_t needed = attempt.CountTasks(participants);
  return &(rounds_[request.name()] = {.participants = std::move(participants), .needed = needed});
}

void Barriers::Arrive(CallId call, const v1::BarrierRequest& request, absl::Time deadline,
                      Attempt& attempt) {
  if (AnswerAtOnce(call, request)) return;
  const std::string& name = request.name();
  const std::string task = TaskName(request.task());
  if (attempt.Find(request.task()) == nullptr) {
    return context_.waiters.Fail(call, InvalidArgument("the job has no task ", Quoted(task)));
  }
  const absl::StatusOr<Round*> opened = Open(request, attempt);
  if (!opened.ok()) return context_.waiters.Fail(call, opened.status());

  Round& round = **opened;
  round.arrivals[task][call] = request.request_id();
  const auto awaited = [&round, &attempt, name] {
    std::vector<v1::TaskId> missing = Select(round.participants, attempt);
    std::erase_if(missing, [&](const auto& id) { return round.arrivals.contains(TaskName(id)); });
    return absl::StrCat(FormatTasks(missing), " at barrier ", Quoted(name));
  };
  context_.waiters.Hold(call, deadline, awaited,
                        [this, name, task, call] { Withdraw(name, task, call); });
  if (round.arrivals.size() == round.needed) Pass(name);
}

void Barriers::Withdraw(const std::string& name, const std::string& task, CallId call) {
  const auto round = rounds_.find(name);
  if (round == rounds_.end()) return;
  auto& arrivals = round->second.arrivals;
  arrivals[task].erase(call);
  if (arrivals[task].empty()) arrivals.erase(task);
  if (arrivals.empty()) rounds_.erase(round);
}

void Barriers::Pass(const std::string& name) {
  const auto round = rounds_.extract(name);
  record::Barrier& history = history_[name];
  v1::BarrierResponse response;
  response.set_round(history.rounds());
  history.set_rounds(history.rounds() + 1);
  for (const auto& [task, calls] : round.mapped().arrivals) {
    record::Barrier::Pass& pass = (*history.mutable_passes())[task];
    pass.set_request_id(calls.rbegin()->second);
    pass.set_round(response.round());
  }
  context_.outbox.Put(RowKey(job_id_, kBarrierRows, name), history);
  for (const auto& [task, calls] : round.mapped().arrivals) {
    for (const auto& [call, id] : calls) {
      context_.waiters.Answer(call, response, context_.outbox.gate());
    }
  }
}

void Barriers::FailRound(const std::string& name, const absl::Status& why) {
  const auto round = rounds_.extract(name);
  for (const auto& [task, calls] : round.mapped().arrivals) {
    for (const auto& [call, id] : calls) context_.waiters.Fail(call, why);
  }
}

void Barriers::TaskExited(const v1::TaskId& task) {
  exited_.push_back(task);
  std::vector<std::string> broken;
  for (const auto& [name, round] : rounds_) {
    if (Matches(round.participants, task)) broken.push_back(name);
  }
  for (const std::string& name : broken) FailRound(name, ParticipantExited(name, task));
}

void Barriers::Abort(const absl::Status& why) {
  aborted_ = why;
  while (!rounds_.empty()) FailRound(std::string(rounds_.begin()->first), why);
}

}  // namespace muster
