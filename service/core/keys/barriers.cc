#include "service/core/keys/barriers.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "base/text.h"
#include "proto/errors/patterns.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A job that gives each step a barrier of its own must not grow for ever.
constexpr size_t kRememberedPasses = 1 << 18;

// A pass takes about this much memory, and all of a job's take at most this part of the budget.
constexpr size_t kBytesPerPass = 128;
constexpr size_t kBarriersPartOfBudget = 32;

// Returns how many passes the barrier counts for. A long name takes as much memory as several.
size_t PassesIn(const std::string& name, const record::Barrier& barrier) {
  return barrier.passes().empty() ? 0 : barrier.passes().size() + 2 * name.size() / kBytesPerPass;
}

// Returns the participants that the request names, or else the deciding tasks.
TaskRanges ParticipantsOf(const v1::BarrierRequest& request, const Attempt& attempt) {
  if (!request.participants().empty()) return request.participants();
  TaskRanges workers;
  for (const v1::Role& role : attempt.shape().roles()) {
    if (attempt.Decides(role)) workers.Add()->set_role(role.name());
  }
  return workers;
}

absl::Status ParticipantExited(const std::string& name, const v1::TaskId& task) {
  return absl::AbortedError(
      absl::StrCat("barrier ", Quoted(name), kBarrierBroken, TaskName(task), " has exited"));
}

}  // namespace

absl::Status Barriers::Restore(const JobRows& rows) {
  return ReadNamedRows<record::Barrier>(rows, kBarrierRows, [&](std::string name, auto record) {
    by_age_.emplace(record.serial(), name);
    passes_ += PassesIn(name, record);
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
      context_.calls.Answer(call, response, context_.outbox.gate());
      return true;
    }
  }
  if (!aborted_.ok()) context_.calls.Fail(call, aborted_);
  return !aborted_.ok();
}

absl::StatusOr<Barriers::Round*> Barriers::Open(const v1::BarrierRequest& request,
                                                const Attempt& attempt) {
  if (attempt.Find(request.task()) == nullptr) {
    return InvalidArgument("the job has no task ", Quoted(TaskName(request.task())));
  }
  if (std::ssize(request.name()) > kMaxKeyBytes || request.request_id().size() > kMaxIdBytes) {
    return absl::OutOfRangeError(absl::StrCat("a barrier's name has at most ", kMaxKeyBytes,
                                              " bytes, and a request id ", kMaxIdBytes));
  }
  TaskRanges participants = ParticipantsOf(request, attempt);
  ASSIGN_OR_RETURN(TaskSpans spans, attempt.Select(participants));
  if (!Matches(participants, request.task())) {
    return InvalidArgument(TaskName(request.task()), " is not among the participants of barrier ",
                           Quoted(request.name()), ", which are the workers unless you name them");
  }
  if (const auto open = rounds_.find(request.name()); open != rounds_.end()) {
    if (spans == open->second.spans) return &open->second;
    return absl::FailedPreconditionError(
        absl::StrCat("barrier ", Quoted(request.name()), " is waiting for ",
                     attempt.NameTasks(attempt.TasksIn(open->second.spans)), ", but ",
                     TaskName(request.task()), " named other participants"));
  }
  for (const v1::TaskId& task : exited_) {
    if (Matches(participants, task)) return ParticipantExited(request.name(), task);
  }
  Round round = {.participants = std::move(participants), .spans = std::move(spans)};
  for (const auto& [start, end] : round.spans) round.needed += end - start;
  if (request.participants().empty()) round.opened_at = context_.now();
  context_.RequestStep();
  return &(rounds_[request.name()] = std::move(round));
}

// A task that gave up a moment ago is not to blame while another has never come.
const std::string& Barriers::NameMissing(Round& round, const Attempt& attempt) {
  if (!round.missing.empty()) return round.missing;
  const bool all_called = round.callers.size() == round.needed;
  TaskList missing = attempt.TasksIn(round.spans);
  std::erase_if(missing, [&](const Task* task) {
    const std::string name = TaskName(attempt.IdOf(*task));
    return all_called ? round.arrivals.contains(name) : round.callers.contains(name);
  });
  round.missing = attempt.NameTasks(missing);
  return round.missing;
}

void Barriers::Arrive(CallId call, const v1::BarrierRequest& request, absl::Time deadline,
                      const Attempt& attempt) {
  if (AnswerAtOnce(call, request)) return;
  const std::string& name = request.name();
  const std::string task = TaskName(request.task());
  const absl::StatusOr<Round*> opened = Open(request, attempt);
  if (!opened.ok()) {
    context_.calls.Fail(call, opened.status());
    return;
  }

  Round& round = **opened;
  round.arrivals[task][call] = request.request_id();
  round.callers.insert(task);
  round.missing.clear();
  const auto awaited = [&round, &attempt, name] {
    return absl::StrCat(NameMissing(round, attempt), " at barrier ", Quoted(name));
  };
  context_.calls.Hold(call, deadline, awaited,
                      [this, name, task, call] { Withdraw(name, task, call); });
  if (round.arrivals.size() == round.needed) Pass(name);
}

void Barriers::Withdraw(const std::string& name, const std::string& task, CallId call) {
  const auto round = rounds_.find(name);
  if (round == rounds_.end()) return;
  auto& arrivals = round->second.arrivals;
  arrivals[task].erase(call);
  if (arrivals[task].empty()) arrivals.erase(task);
  if (!arrivals.empty()) return;
  rounds_.erase(round);
  context_.RequestStep();
}

void Barriers::Pass(const std::string& name) {
  const auto round = rounds_.extract(name);
  context_.RequestStep();
  record::Barrier& history = history_[name];
  v1::BarrierResponse response;
  response.set_round(history.rounds());
  history.set_rounds(history.rounds() + 1);
  const int64_t serial = by_age_.empty() ? 1 : by_age_.rbegin()->first + 1;
  by_age_.erase({history.serial(), name});
  by_age_.emplace(serial, name);
  history.set_serial(serial);
  passes_ -= PassesIn(name, history);
  for (const auto& [task, calls] : round.mapped().arrivals) {
    record::Barrier::Pass& pass = (*history.mutable_passes())[task];
    pass.set_request_id(calls.rbegin()->second);
    pass.set_round(response.round());
  }
  passes_ += PassesIn(name, history);
  context_.Save(NamedRow(kBarrierRows, name), history);
  const size_t affordable = context_.budget.total / kBarriersPartOfBudget / kBytesPerPass;
  ForgetOldest(std::max(std::min(kRememberedPasses, affordable), 2 * PassesIn(name, history)));
  for (const auto& [task, calls] : round.mapped().arrivals) {
    for (const auto& [call, id] : calls) {
      context_.calls.Answer(call, response, context_.outbox.gate());
    }
  }
}

void Barriers::ForgetOldest(size_t keep) {
  while (passes_ > keep) {
    const std::string name = by_age_.extract(by_age_.begin()).value().second;
    passes_ -= PassesIn(name, history_.extract(name).mapped());
    context_.Erase(NamedRow(kBarrierRows, name));
  }
}

void Barriers::FailRound(const std::string& name, const absl::Status& why) {
  const auto round = rounds_.extract(name);
  for (const auto& [task, calls] : round.mapped().arrivals) {
    for (const auto& [call, id] : calls) context_.calls.Fail(call, why);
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

absl::Time Barriers::WaitingSince() const {
  absl::Time since = absl::InfiniteFuture();
  for (const auto& [name, round] : rounds_) since = std::min(since, round.opened_at);
  return std::max(since, context_.timers.resumed_at());
}

absl::Time Barriers::WaitingSince(const v1::TaskId& task) const {
  absl::Time since = absl::InfiniteFuture();
  for (const auto& [name, round] : rounds_) {
    if (round.arrivals.contains(TaskName(task))) since = std::min(since, round.opened_at);
  }
  return std::max(since, context_.timers.resumed_at());
}

void Barriers::CheckInvariants() const {
  size_t passes = 0;
  for (const auto& [name, barrier] : history_) {
    CHECK(by_age_.contains({barrier.serial(), name}));
    passes += PassesIn(name, barrier);
  }
  CHECK_EQ(passes, passes_);
  CHECK_EQ(by_age_.size(), history_.size());
  CHECK(aborted_.ok() || rounds_.empty());
  for (const auto& [name, round] : rounds_) {
    CHECK(!round.arrivals.empty() && round.arrivals.size() < round.needed);
    for (const auto& [task, calls] : round.arrivals) {
      for (const auto& [call, id] : calls) CHECK(context_.calls.IsOpen(call));
    }
  }
}

}  // namespace muster
