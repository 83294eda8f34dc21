#include "service/core/core.h"

#include <utility>

#include "base/units.h"
#include "proto/shape.h"
#include "service/core/job/calls.h"
#include "service/core/job/grants.h"
#include "service/core/job/job_table.h"
#include "service/core/membership/request_checks.h"

namespace muster {
namespace {

// What a task costs the server at the least, and roughly what a job takes in a list of jobs.
constexpr int64_t kLeastBytesPerTask = kKiB;
constexpr int64_t kListedBytesPerJob = kKiB;
// A job gets this many agents even while the server is crowded.
constexpr int kAgentsAlwaysTaken = 64;

}  // namespace

struct Core::State {
  State(Options given, absl::Time now)
      : options(std::move(given)), context(now, options.durable, options.budget), jobs(context) {}

  // Fails the call with what `handle` returns, if that is an error.
  template <typename Handler>
  void Serve(const Call& call, Handler handle) {
    absl::Status status = handle();
    // ABORTED reveals that an attempt or a job is over, so that must be on disk first.
    const Gate gate = absl::IsAborted(status) ? context.outbox.gate() : kNoGate;
    if (!status.ok()) context.outbox.Fail(call.id, std::move(status), gate);
  }

  // As JobTable::Resolve(), but an expired ticket finds only the jobs that still have its use.
  absl::StatusOr<Job*> Resolve(const Call& call, absl::string_view name) const {
    absl::StatusOr<Job*> job = jobs.Resolve(call, name);
    RETURN_IF_ERROR(job.ok() ? grants.Check(call, **job) : call.expired);
    return job;
  }

  // Checks that the caller may start another job, and that the server can hold one of this shape.
  absl::Status CheckNewJob(const Call& call, const v1::Shape& shape) const {
    RETURN_IF_ERROR(call.expired);
    RETURN_IF_ERROR(call.crowded);
    int64_t tasks = 0;
    for (const v1::Role& role : shape.roles()) tasks += LeastCount(role);
    const int64_t limit = context.budget.total / 2 / kLeastBytesPerTask;
    if (tasks <= limit) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("the job has ", tasks, " tasks, and the limit is ",
                                              limit, "; ", context.budget.Advice()));
  }

  // Runs `again` when the pager has met the need, or fails the call.
  void Postpone(CallId call, const std::string& job_id, const MemoryNeed& need,
                std::function<void()> again) {
    context.pager.Await(call, job_id, need,
                        [this, call, again = std::move(again)](const absl::Status& loaded) {
                          if (loaded.ok()) {
                            again();
                          } else {
                            context.outbox.Fail(call, loaded);
                          }
                        });
  }

  absl::Status RestoreJob(const std::string& id, StoredRows& stored) {
    const RowRange all = PrefixRange(id + "/");
    const RowRange attempt = PrefixRange(all.begin + kAttemptRows);
    JobRows rows;
    for (const RowRange& range : {RowRange{all.begin, attempt.begin}, {attempt.end, all.end}}) {
      ASSIGN_OR_RETURN(std::vector<Row> read, stored.Read(range));
      AddJobRows(std::move(read), rows);
    }
    record::Job record;
    RETURN_IF_ERROR(ReadRow(rows, kJobRow, record));
    if (record.id() != id || !CheckShape(record.shape()).ok()) return DamagedRow(kJobRow);
    Job& job = jobs.Add(std::move(record));
    RETURN_IF_ERROR(job.Restore(rows, stored));
    for (const std::string& agent : job.AgentIds()) jobs.NoteAgent(agent, job);
    return grants.Restore(job, rows);
  }

  // Passes an agent's first message to its job, which `registration` finds or creates.
  template <typename Message>
  void Join(const Call& call, const v1::RegisterRequest& registration, const Message& message) {
    Serve(call, [&]() -> absl::Status {
      RETURN_IF_ERROR(CheckRegistration(registration));
      const absl::StatusOr<Job*> found = jobs.ResolveJoin(call, registration);
      RETURN_IF_ERROR(found.ok() && *found != nullptr ? grants.Check(call, **found) : call.expired);
      ASSIGN_OR_RETURN(Job * job, found);
      if (job == nullptr) {
        RETURN_IF_ERROR(CheckNewJob(call, registration.shape()));
        record::Job record = NewRecord(registration, options.new_job_id(), registration.job());
        RETURN_IF_ERROR(CheckFit(registration, record));
        job = &jobs.Add(std::move(record));
        job->Begin({});
      }
      if (!job->ended() && std::ssize(job->live()->roster.members()) >= kAgentsAlwaysTaken &&
          job->live()->roster.Find(registration.agent_id()) == nullptr) {
        RETURN_IF_ERROR(call.crowded);
      }
      RETURN_IF_ERROR(HandleCall(*job, call, message));
      if (!job->ended()) jobs.NoteAgent(registration.agent_id(), *job);
      grants.Note(call, *job);
      return absl::OkStatus();
    });
  }

  // Makes a job's record from any message that describes a job.
  template <typename Source>
  record::Job NewRecord(const Source& source, const std::string& id,
                        const std::string& name) const {
    record::Job record;
    record.set_id(id);
    record.set_name(name);
    record.set_run_id(source.run_id());
    record.set_user(source.user());
    *record.mutable_shape() = source.shape();
    *record.mutable_policy() = WithDefaults(source.policy());
    record.set_created_at(ToSeconds(context.timers.now()));
    return record;
  }

  const Options options;
  CoreContext context;
  JobTable jobs;
  Grants grants{jobs};
};

Core::Core(Options options, absl::Time now)
    : state_(std::make_unique<State>(std::move(options), now)) {}

Core::~Core() = default;

absl::Status Core::Restore(StoredRows& stored) {
  for (const std::string& id : stored.JobIds()) {
    RETURN_IF_ERROR(Annotate(state_->RestoreJob(id, stored), "job " + id));
  }
  return absl::OkStatus();
}

void Core::Adopt(v1::JobStatus status) {
  Job& job = state_->jobs.Add(state_->NewRecord(status, status.id(), status.name()));
  job.Adopt(std::move(status));
}

void Core::ResumeHistory(const v1::JobStatus& stored) {
  Job* job = state_->jobs.ById(stored.id());
  if (job == nullptr || job->ended()) return;
  job->context().counters = stored.counters();
  job->live()->usage.Resume(stored.usage());
}

void Core::Advance(absl::Time now) {
  state_->context.timers.set_now(now);
  state_->context.timers.Fire();
}

absl::Time Core::NextDeadline() const { return state_->context.timers.Next(); }

void Core::Handle(const Call& call, const v1::RegisterRequest& request) {
  state_->Join(call, request, request);
}

void Core::Handle(const Call& call, const v1::AgentReport& report) {
  if (state_->context.calls.Deliver(call.id, report)) return;
  if (report.has_register_()) {
    v1::RegisterRequest registration = report.register_();
    // An agent that has had tasks belongs to a job already, and must not start another.
    if (!report.slots().empty()) registration.clear_shape();
    state_->Join(call, registration, report);
  } else {
    state_->context.outbox.Fail(call.id,
                                InvalidArgument("register: a stream's first report must have it"));
  }
}

void Core::Handle(const Call& call, const v1::CreateJobRequest& request) {
  state_->Serve(call, [&]() -> absl::Status {
    RETURN_IF_ERROR(CheckCreation(request));
    RETURN_IF_ERROR(state_->jobs.CheckCreator(call, request));
    if (const Job* known = state_->jobs.ById(request.id())) {
      RETURN_IF_ERROR(state_->grants.Check(call, *known));
      if (known->record().launcher_id() != request.launcher_id() ||
          known->record().name() != request.name()) {
        return absl::AlreadyExistsError(absl::StrCat("there is a job ", request.id(), " already"));
      }
    } else {
      RETURN_IF_ERROR(state_->CheckNewJob(call, request.shape()));
      record::Job record = state_->NewRecord(request, request.id(), request.name());
      record.set_launcher_id(request.launcher_id());
      record.set_launched(!request.hosts().empty());
      Job& job = state_->jobs.Add(std::move(record));
      job.Begin(request.hosts());
      state_->grants.Note(call, job);
    }
    Outbox& outbox = state_->context.outbox;
    outbox.Answer(call.id, v1::CreateJobResponse(), outbox.gate());
    return absl::OkStatus();
  });
}

void Core::Handle(const Call& call, const v1::ListJobsRequest& request) {
  std::vector<Job*> jobs = state_->jobs.VisibleTo(call);
  std::erase_if(jobs, [&](const Job* job) {
    return (request.only_live() && job->ended()) || !state_->grants.Check(call, *job).ok();
  });
  const MemoryNeed need = {.copied = std::ssize(jobs) * kListedBytesPerJob};
  if (!state_->context.pager.Ready(call.id, need)) {
    state_->Postpone(call.id, "", need, [this, call, request] { Handle(call, request); });
    return;
  }
  // The jobs are serialized one by one, which takes far less memory than a message of them all.
  std::string message;
  Gate gate = kNoGate;
  for (Job* job : jobs) {
    v1::ListJobsResponse one;
    *one.add_jobs() = job->BoundedStatus();
    one.AppendToString(&message);
    gate = std::max(gate, job->status_gate());
  }
  state_->context.outbox.Send({.call = call.id, .message = std::move(message)}, gate);
}

void Core::Handle(const Call& call, const v1::RemoveJobRequest& request) {
  state_->Serve(call, [&]() -> absl::Status {
    if (request.job().empty()) return InvalidArgument("job: name the job to remove");
    ASSIGN_OR_RETURN(Job * job, state_->Resolve(call, request.job()));
    if (!job->ended()) {
      return absl::FailedPreconditionError(absl::StrCat("job ", job->record().name(),
                                                        " has not ended; run 'muster stop ",
                                                        job->record().id(), "' first"));
    }
    state_->grants.Forget(*job);
    state_->jobs.Remove(*job);
    Outbox& outbox = state_->context.outbox;
    outbox.Answer(call.id, v1::RemoveJobResponse(), outbox.gate());
    return absl::OkStatus();
  });
}

void Core::Handle(const Call& call, JobRequest request) {
  const auto route = [&](auto& message) -> absl::Status {
    ASSIGN_OR_RETURN(Job * job, state_->Resolve(call, message.job()));
    if constexpr (requires { message.has_attempt(); }) {
      if (message.has_attempt()) RETURN_IF_ERROR(job->CheckAttempt(message.attempt()));
    }
    ASSIGN_OR_RETURN(const MemoryNeed need, NeedOfCall(*job, message));
    if (state_->context.pager.Ready(call.id, need)) {
      return HandleCall(*job, call, std::move(message));
    }
    const std::string& id = job->record().id();
    message.set_job(id);
    state_->Postpone(call.id, id, need, [this, call, message = std::move(message)]() mutable {
      Handle(call, JobRequest(std::move(message)));
    });
    return absl::OkStatus();
  };
  state_->Serve(call, [&] { return std::visit(route, request); });
}

void Core::Cancel(CallId call) {
  state_->context.calls.Remove(call);
  state_->context.pager.Cancel(call);
  state_->context.outbox.Forget(call);
}

void Core::Drained(CallId call) { state_->context.calls.Drained(call); }

void Core::Committed(uint64_t serial) { state_->context.outbox.Committed(serial); }

void Core::Loaded(uint64_t read, absl::StatusOr<std::vector<Row>> rows) {
  state_->context.pager.Loaded(read, std::move(rows));
}

bool Core::IsFull() const { return state_->context.pager.full(); }

bool Core::IsStarved() const { return state_->context.pager.starved(); }

bool Core::IsGrantInUse(const std::string& grant) const { return state_->grants.InUse(grant); }

void Core::NoteOutput(absl::string_view job_id, int attempt, const v1::TaskId& task,
                      int64_t bytes) {
  Job* job = state_->jobs.ById(job_id);
  if (job == nullptr || job->ended()) return;
  v1::JobCounters& counters = job->context().counters;
  counters.set_log_bytes(counters.log_bytes() + bytes);
  if (attempt != job->context().attempt) return;
  if (AttemptRunner* runner = job->live()->lifecycle.runner()) runner->NoteOutput(task);
}

void Core::Notify(absl::string_view job_id, std::string text) {
  Job* job = state_->jobs.ById(job_id);
  if (job != nullptr && !job->ended()) job->live()->progress.Notify(std::move(text));
}

absl::StatusOr<v1::JobStatus> Core::Resolve(const Call& call, absl::string_view job) const {
  ASSIGN_OR_RETURN(const Job* found, state_->Resolve(call, job));
  return found->QuickStatus();
}

void Core::ResolveWhole(const Call& call, absl::string_view job, OnStatus done) {
  const absl::StatusOr<Job*> found = state_->Resolve(call, job);
  if (!found.ok()) {
    done(found.status());
    return;
  }
  const MemoryNeed need = (*found)->NeedOfStatus();
  if (state_->context.pager.Ready(call.id, need)) {
    done((*found)->Status(/*brief=*/false));
    return;
  }
  const std::string& id = (*found)->record().id();
  state_->Postpone(call.id, id, need,
                   [this, call, id, done = std::move(done)] { ResolveWhole(call, id, done); });
}

std::optional<v1::JobStatus> Core::Status(absl::string_view job_id, bool brief) const {
  const Job* job = state_->jobs.ById(job_id);
  if (job == nullptr) return std::nullopt;
  return brief ? job->QuickStatus() : job->Status(/*brief=*/false);
}

Effects Core::TakeEffects() {
  do {
    state_->context.timers.Fire();
  } while (state_->context.calls.Flush() || state_->context.pager.Step());
  return state_->context.outbox.Take();
}

void Core::CheckInvariants() const {
  state_->context.outbox.CheckInvariants();
  state_->context.calls.CheckInvariants();
  state_->context.pager.CheckInvariants();
  state_->jobs.CheckInvariants();
}

}  // namespace muster
