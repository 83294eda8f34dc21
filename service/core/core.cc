#include "service/core/core.h"

#include <utility>

#include "base/units.h"
#include "proto/shape.h"
#include "service/core/job/calls.h"
#include "service/core/job/job_table.h"
#include "service/core/membership/request_checks.h"

namespace muster {

struct Core::State {
  State(Options given, absl::Time now)
      : options(std::move(given)), context(now, options.durable), jobs(context) {}

  // Fails the call with what `handle` returns, if that is an error.
  template <typename Handler>
  void Serve(const Call& call, Handler handle) {
    absl::Status status = handle();
    // ABORTED reveals that an attempt or a job is over, so that must be on disk first.
    const Gate gate = absl::IsAborted(status) ? context.outbox.gate() : kNoGate;
    if (!status.ok()) context.outbox.Fail(call.id, std::move(status), gate);
  }

  // Passes an agent's first message to its job, which `registration` finds or creates.
  template <typename Message>
  void Join(const Call& call, const v1::RegisterRequest& registration, const Message& message) {
    Serve(call, [&]() -> absl::Status {
      RETURN_IF_ERROR(CheckRegistration(registration));
      ASSIGN_OR_RETURN(Job * job, jobs.ResolveJoin(call, registration));
      if (job == nullptr) {
        record::Job record = NewRecord(registration, options.new_job_id(), registration.job());
        RETURN_IF_ERROR(CheckFit(registration, record));
        job = &jobs.Add(std::move(record));
        job->Begin({});
      }
      RETURN_IF_ERROR(HandleCall(*job, call, message));
      if (!job->ended()) jobs.NoteAgent(registration.agent_id(), *job);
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
};

Core::Core(Options options, absl::Time now)
    : state_(std::make_unique<State>(std::move(options), now)) {}

Core::~Core() = default;

absl::Status Core::Restore(std::vector<Row> rows) {
  std::map<std::string, JobRows> rows_by_job;
  for (Row& row : rows) {
    const size_t slash = row.key.find('/');
    rows_by_job[row.key.substr(0, slash)][row.key.substr(slash + 1)] = std::move(row.value);
  }
  for (auto& [id, job_rows] : rows_by_job) {
    const std::string context = "job " + id;
    record::Job record;
    RETURN_IF_ERROR(Annotate(ReadRow(job_rows, kJobRow, record), context));
    if (record.id() != id || !CheckShape(record.shape()).ok()) {
      return Annotate(DamagedRow(kJobRow), context);
    }
    Job& job = state_->jobs.Add(std::move(record));
    RETURN_IF_ERROR(Annotate(job.Restore(job_rows), context));
    for (const std::string& agent : job.AgentIds()) state_->jobs.NoteAgent(agent, job);
    job_rows.clear();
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
      if (known->record().launcher_id() != request.launcher_id() ||
          known->record().name() != request.name()) {
        return absl::AlreadyExistsError(absl::StrCat("there is a job ", request.id(), " already"));
      }
    } else {
      record::Job record = state_->NewRecord(request, request.id(), request.name());
      record.set_launcher_id(request.launcher_id());
      record.set_launched(!request.hosts().empty());
      state_->jobs.Add(std::move(record)).Begin(request.hosts());
    }
    Outbox& outbox = state_->context.outbox;
    outbox.Answer(call.id, v1::CreateJobResponse(), outbox.gate());
    return absl::OkStatus();
  });
}

void Core::Handle(const Call& call, const v1::ListJobsRequest& /*request*/) {
  v1::ListJobsResponse response;
  Gate gate = kNoGate;
  for (const Job* job : state_->jobs.VisibleTo(call)) {
    *response.add_jobs() = job->Status(/*brief=*/true);
    gate = std::max(gate, job->status_gate());
  }
  state_->context.outbox.Answer(call.id, response, gate);
}

void Core::Handle(const Call& call, const v1::RemoveJobRequest& request) {
  state_->Serve(call, [&]() -> absl::Status {
    if (request.job().empty()) return InvalidArgument("job: name the job to remove");
    ASSIGN_OR_RETURN(Job * job, state_->jobs.Resolve(call, request.job()));
    if (!job->ended()) {
      return absl::FailedPreconditionError(absl::StrCat("job ", job->record().name(),
                                                        " has not ended; 'muster stop ",
                                                        job->record().id(), "' first"));
    }
    state_->jobs.Remove(*job);
    Outbox& outbox = state_->context.outbox;
    outbox.Answer(call.id, v1::RemoveJobResponse(), outbox.gate());
    return absl::OkStatus();
  });
}

void Core::Handle(const Call& call, JobRequest request) {
  const auto route = [&](auto& message) -> absl::Status {
    ASSIGN_OR_RETURN(Job * job, state_->jobs.Resolve(call, message.job()));
    if constexpr (requires { message.has_attempt(); }) {
      if (message.has_attempt()) RETURN_IF_ERROR(job->CheckAttempt(message.attempt()));
    }
    return HandleCall(*job, call, std::move(message));
  };
  state_->Serve(call, [&] { return std::visit(route, request); });
}

void Core::Cancel(CallId call) {
  state_->context.calls.Remove(call);
  state_->context.outbox.Forget(call);
}

void Core::Drained(CallId call) { state_->context.calls.Drained(call); }

void Core::Committed(uint64_t serial) { state_->context.outbox.Committed(serial); }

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

absl::StatusOr<v1::JobStatus> Core::Resolve(const Call& call, absl::string_view job,
                                            bool brief) const {
  ASSIGN_OR_RETURN(const Job* found, state_->jobs.Resolve(call, job));
  return *Status(found->record().id(), brief);
}

std::optional<v1::JobStatus> Core::Status(absl::string_view job_id, bool brief) const {
  const Job* job = state_->jobs.ById(job_id);
  if (job == nullptr) return std::nullopt;
  return brief ? job->QuickStatus() : job->Status(/*brief=*/false);
}

Effects Core::TakeEffects() {
  do {
    state_->context.timers.Fire();
  } while (state_->context.calls.Flush());
  return state_->context.outbox.Take();
}

void Core::CheckInvariants() const {
  state_->context.outbox.CheckInvariants();
  state_->context.calls.CheckInvariants();
  state_->jobs.CheckInvariants();
}

}  // namespace muster
