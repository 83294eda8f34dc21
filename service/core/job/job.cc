#include "service/core/job/job.h"

#include <utility>

#include "base/diagnostics.h"
#include "base/units.h"
#include "proto/errors/patterns.h"
#include "proto/shape.h"
#include "service/core/attempt/time_account.h"
#include "service/core/job/job_status.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

absl::Status AttemptOver(int attempt, absl::string_view why) {
  return absl::AbortedError(absl::StrCat("attempt ", attempt, kAttemptOver, why));
}

void MarkEnded(v1::Verdict verdict, v1::JobStatus& status) {
  status.set_phase(v1::JobStatus::ENDED);
  status.set_ended_at(status.now_at());
  status.clear_waiting_for();
  status.clear_waits_for_resources();
  status.clear_hang();
  status.clear_takeover();
  status.clear_takeover_at();
  for (v1::HostStatus& host : *status.mutable_hosts()) host.clear_lost_at();
  status.clear_task_counts();
  *status.mutable_verdict() = std::move(verdict);
  status.clear_restart_at();
  CloseTimeAccount(status);
}

// Moves what a brief status leaves out to a message of its own.
std::unique_ptr<v1::JobStatus> TakeDetails(v1::JobStatus& status) {
  auto details = std::make_unique<v1::JobStatus>();
  details->mutable_tasks()->Swap(status.mutable_tasks());
  details->mutable_hosts()->Swap(status.mutable_hosts());
  details->set_allocated_usage(status.release_usage());
  return details;
}

// What a task takes in a whole status, roughly.
constexpr int64_t kStatusBytesPerTask = 256;

}  // namespace

Job::Job(CoreContext& core, record::Job record)
    : context_(core, std::move(record), [this] { Step(); }) {}

void Job::Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts) {
  context_.Save(kJobRow, record());
  status_gate_ = context_.outbox.gate();
  v1::Event event;
  v1::Event::JobCreated& created = *event.mutable_job_created();
  created.set_name(record().name());
  created.set_run_id(record().run_id());
  *created.mutable_shape() = record().shape();
  *created.mutable_policy() = record().policy();
  created.set_expected_hosts(hosts.size());
  context_.Emit(std::move(event));

  NewAttempt(0);
  live_ = std::make_unique<LiveJob>(context_);
  live_->lifecycle.Begin(hosts);
}

absl::Status Job::Restore(JobRows& rows, StoredRows& stored) {
  ASSIGN_OR_RETURN(const int64_t key_bytes, stored.Measure(KeyRows()));
  if (rows.contains(kEndRow)) {
    record::End end;
    RETURN_IF_ERROR(ReadRow(rows, kEndRow, end));
    final_agent_ids_.assign(end.agent_ids().begin(), end.agent_ids().end());
    NewAttempt(end.status().attempt());
    SetFinalStatus(std::move(*end.mutable_status()));
    MakePages(key_bytes);
    final_details_.reset();
    return absl::OkStatus();
  }
  if (context_.keys_account.used() + key_bytes > context_.budget.total) {
    return absl::ResourceExhaustedError(absl::StrCat("its keys need ", HumanBytes(key_bytes),
                                                     " of memory; ", context_.budget.Advice()));
  }
  ASSIGN_OR_RETURN(std::vector<Row> key_rows, stored.Read(KeyRows()));
  AddJobRows(std::move(key_rows), rows);
  live_ = std::make_unique<LiveJob>(context_);
  RETURN_IF_ERROR(live_->progress.Restore(rows));
  NewAttempt(live_->progress->attempt());
  v1::Event event;
  event.mutable_job_restored()->set_phase(live_->progress->phase());
  context_.Emit(std::move(event));
  RETURN_IF_ERROR(live_->roster.Restore(rows));
  RETURN_IF_ERROR(live_->lifecycle.Restore(rows));
  RETURN_IF_ERROR(keys_->Restore(rows));
  return barriers_->Restore(rows);
}

RowRange Job::KeyRows() const {
  return {context_.RowKey(kAttemptRows), context_.RowKey(kValueRows)};
}

void Job::MakePages(int64_t key_bytes) {
  const auto fill_details = [this](const JobRows& rows) -> absl::Status {
    record::End end;
    RETURN_IF_ERROR(ReadRow(rows, kEndRow, end));
    final_details_ = TakeDetails(*end.mutable_status());
    return absl::OkStatus();
  };
  const auto drop_details = [this] {
    // The shell asks for the whole status when it gets the event job_ended.
    if (!context_.outbox.has_events()) final_details_.reset();
    return final_details_ == nullptr;
  };
  details_page_ = std::make_unique<JobPage>(
      context_.pager, final_details_->SpaceUsedLong(),
      JobPage::Content{context_.RowsUnder(kEndRow), fill_details, drop_details});

  const auto fill_keys = [this](const JobRows& rows) { return RestoreEndedKeys(rows); };
  const auto drop_keys = [this] { return !keys_->has_open_calls() && RestoreEndedKeys({}).ok(); };
  keys_page_ = std::make_unique<JobPage>(context_.pager, key_bytes,
                                         JobPage::Content{KeyRows(), fill_keys, drop_keys});
}

absl::Status Job::RestoreEndedKeys(const JobRows& rows) {
  absl::Status restored = keys_.emplace(context_).Restore(rows);
  restored.Update(barriers_.emplace(context_).Restore(rows));
  SealKeys();
  return restored;
}

absl::StatusOr<MemoryNeed> Job::NeedOfKeys() {
  if (keys_page_ == nullptr) return MemoryNeed();
  if (keys_page_->in_memory() || keys_page_->size() <= context_.budget.total / 4) {
    return MemoryNeed{.pages = {keys_page_.get()}};
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("the keys of job ", record().name(), " need ", HumanBytes(keys_page_->size()),
                   " of memory, and the limit is ", HumanBytes(context_.budget.total / 4), "; ",
                   context_.budget.Advice()));
}

MemoryNeed Job::NeedOfStatus() {
  if (details_page_ != nullptr) return {{details_page_.get()}, details_page_->size() / 2};
  const Attempt* attempt = ended() ? nullptr : live_->lifecycle.attempt();
  return {.copied = attempt == nullptr ? 0 : attempt->size() * kStatusBytesPerTask};
}

void Job::Adopt(v1::JobStatus status) {
  if (status.phase() != v1::JobStatus::ENDED) {
    status.set_stored_at(status.now_at());
    MarkEnded(GaveUp(v1::Verdict::SERVER_LOST, "its server is gone, so its end was not recorded"),
              status);
  }
  NewAttempt(status.attempt());
  SetFinalStatus(std::move(status));
}

void Job::Remove() {
  CHECK(ended());
  keys_->Close(absl::NotFoundError("the job was removed"));
  context_.ErasePrefix("");
  v1::Event event;
  event.mutable_job_removed();
  context_.Emit(std::move(event));
}

void Job::Step() {
  if (ended()) return;
  for (std::string& text : live_->roster.TakeNotices()) {
    live_->progress.NotifyEvenIfSaid(std::move(text));
  }
  for (const Member* member : live_->roster.TakeTimedOut()) live_->agents.Lost(*member);
  if (AttemptRunner* runner = live_->lifecycle.runner()) {
    stack_calls_.Step(*runner);
    if (hang_watch_->Step(*runner, *barriers_, live_->progress)) WakeWatchers();
    runner->Inquire([&] { return AskAboutAll(runner->attempt(), *barriers_, context_.now()); });
  }
  StepOutcome outcome = live_->lifecycle.Step();

  if (outcome.all_wants_changed) live_->streams.AllWantsChanged();
  for (const Member* member : outcome.wants_changed) live_->streams.WantsChanged(*member);
  if (outcome.gathering_changed) live_->gathering.Invalidate();
  if (outcome.placed) {
    live_->gathering.Clear();
    const auto waiting = std::exchange(awaiting_placement_, {});
    for (const auto& [call, resume] : waiting) resume();
  }
  for (const v1::TaskId& task : outcome.exited) barriers_->TaskExited(task);
  if (outcome.failure) FailAttempt(*outcome.failure);

  const bool progress_changed = live_->progress.TakeChanged();
  const bool gathering_changed = live_->gathering.TakeChanged();
  if (progress_changed || gathering_changed) WakeWatchers();
  if (progress_changed) live_->streams.PushNewNotices();

  if (outcome.restart) {
    Restart(*std::move(outcome.verdict));
  } else if (outcome.verdict) {
    End(*outcome.verdict);
  }
}

void Job::NewAttempt(int attempt) {
  context_.attempt = attempt;
  failure_ = absl::OkStatus();
  keys_.emplace(context_);
  barriers_.emplace(context_);
  hang_watch_.emplace(context_);
}

void Job::FailAttempt(absl::string_view why) {
  failure_ = AttemptOver(context_.attempt, why);
  keys_->Abort(failure_);
  barriers_->Abort(failure_);
}

void Job::Restart(v1::Verdict verdict) {
  FailAttempt(verdict.summary());
  stack_calls_.Abort(failure_);
  keys_->Close(failure_);
  context_.ErasePrefix(kAttemptRows);
  live_->lifecycle.Restart(std::move(verdict));
  NewAttempt(live_->progress->attempt());
}

void Job::End(const v1::Verdict& verdict) {
  v1::JobStatus status = Status(/*brief=*/false);
  MarkEnded(verdict, status);
  final_agent_ids_ = AgentIds();
  record::End end;
  *end.mutable_status() = std::move(status);
  end.mutable_agent_ids()->Add(final_agent_ids_.begin(), final_agent_ids_.end());
  context_.ErasePrefix(kLiveRows);
  context_.Save(kEndRow, end);
  status_gate_ = context_.outbox.gate();
  SetFinalStatus(std::move(*end.mutable_status()));
  if (context_.outbox.durable()) {
    MakePages(keys_->store().fixed_bytes());
    for (Page* page : {details_page_.get(), keys_page_.get()}) page->Changed(page->size());
  }
  v1::Event event;
  *event.mutable_job_ended()->mutable_verdict() = BriefVerdict(verdict);
  context_.Emit(std::move(event));

  live_->streams.End(verdict, status_gate_);
  for (const CallId call : watchers_) {
    context_.calls.EndWith(call, final_status_, status_gate_);
  }
  watchers_.clear();
  stack_calls_.Abort(failure_);
  hang_watch_.reset();
  while (!awaiting_placement_.empty()) {
    context_.calls.Fail(awaiting_placement_.begin()->first, failure_, status_gate_);
  }
  live_.reset();
}

void Job::SetFinalStatus(v1::JobStatus status) {
  final_details_ = TakeDetails(status);
  final_status_ = std::move(status);
  failure_ = AttemptOver(context_.attempt, final_status_.verdict().summary());
  SealKeys();
}

void Job::SealKeys() {
  keys_->Seal(failure_, final_status_.verdict().result() == v1::Verdict::SUCCEEDED);
  barriers_->Abort(failure_);
}

absl::Status Job::CheckAttempt(int attempt) const {
  if (attempt == context_.attempt) return absl::OkStatus();
  if (attempt > context_.attempt || attempt < 0) {
    return InvalidArgument("attempt: job ", record().name(), " is in attempt ", context_.attempt,
                           ", not ", attempt);
  }
  for (const v1::Verdict& verdict :
       ended() ? final_status().earlier_attempts() : live_->progress->earlier_attempts()) {
    if (verdict.attempt() == attempt) return AttemptOver(attempt, verdict.summary());
  }
  return AttemptOver(attempt, absl::StrCat("attempt ", context_.attempt, " has taken its place"));
}

std::vector<std::string> Job::AgentIds() const {
  if (ended()) return final_agent_ids_;
  std::vector<std::string> ids;
  for (const Member& member : live_->roster.members()) {
    const std::string& id = member.record.request().agent_id();
    if (!id.empty()) ids.push_back(id);
  }
  return ids;
}

v1::JobStatus Job::Status(bool brief) const {
  if (ended()) {
    v1::JobStatus status = final_status_;
    if (!brief && final_details_ != nullptr) status.MergeFrom(*final_details_);
    status.set_now_at(ToSeconds(context_.now()));
    return status;
  }
  const Gatherer* gatherer = live_->lifecycle.gatherer();
  v1::JobStatus status = LiveStatus(gatherer != nullptr ? gatherer->Waiting() : Shortfall());
  if (!brief) AddTasksAndHosts(*live_, status);
  return status;
}

v1::JobStatus Job::QuickStatus() const {
  if (ended()) return Status(/*brief=*/true);
  return LiveStatus(live_->gathering.shortfall());
}

v1::JobStatus Job::BoundedStatus() {
  constexpr int kSmallJob = 64;
  if (ended() || live_->lifecycle.gatherer() == nullptr) return QuickStatus();
  int64_t size = std::ssize(live_->roster.members());
  for (const v1::Role& role : record().shape().roles()) size += LeastCount(role);
  if (size <= kSmallJob) return Status(/*brief=*/true);
  // This happens once in each gathering, if the call comes before the report's first update.
  if (live_->gathering.shortfall().text.empty()) live_->gathering.Update();
  return QuickStatus();
}

v1::JobStatus Job::LiveStatus(const Shortfall& shortfall) const {
  v1::JobStatus status = BriefStatus(context_, *live_, keys_->store(), shortfall);
  if (hang_watch_->hang()) *status.mutable_hang() = *hang_watch_->hang();
  return status;
}

void Job::Watch(CallId call) {
  watchers_.insert(call);
  const auto next = [this] {
    return OpenCalls::Next{.message = QuickStatus().SerializeAsString(), .gate = status_gate_};
  };
  context_.calls.Stream(call, next, [this, call] { watchers_.erase(call); });
}

void Job::WakeWatchers() {
  for (const CallId call : watchers_) context_.calls.Wake(call);
}

void Job::AwaitPlacement(CallId call, absl::Time deadline, std::function<void()> resume) {
  awaiting_placement_[call] = std::move(resume);
  const auto awaited = [this]() -> std::string {
    if (live_->lifecycle.gatherer() == nullptr) return "the next attempt";
    if (live_->gathering.shortfall().text.empty()) live_->gathering.Update();
    return "the cluster spec: " + live_->gathering.shortfall().text;
  };
  context_.calls.Hold(call, deadline, awaited, [this, call] { awaiting_placement_.erase(call); });
}

void Job::CheckInvariants() const {
  keys_->CheckInvariants();
  barriers_->CheckInvariants();
  for (const CallId call : watchers_) CHECK(context_.calls.IsOpen(call));
  for (const auto& [call, resume] : awaiting_placement_) CHECK(context_.calls.IsOpen(call));
  CHECK_EQ(ended(), final_status_.has_verdict());
  if (ended()) {
    CHECK(watchers_.empty() && awaiting_placement_.empty() && !failure_.ok());
    return;
  }
  CHECK(failure_.ok() || live_->progress.stopping());
  CHECK(awaiting_placement_.empty() || live_->lifecycle.gatherer() != nullptr || !failure_.ok());
  live_->roster.CheckInvariants();
  live_->lifecycle.CheckInvariants();
  live_->streams.CheckInvariants();
}

}  // namespace muster
