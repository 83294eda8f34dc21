#include "service/rpc/core_driver.h"

#include <algorithm>

#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/event.h"
#include "service/core/records.pb.h"
#include "service/core/runtime/rows.h"
#include "service/storage/job_files.h"
#include "service/storage/revoked_tickets.h"

namespace muster {
namespace {

constexpr int kJobIdBytes = 6;
// A live job's status is stored at growing intervals, so that its tasks, hosts and attempts are
// still known if its server is killed.
constexpr absl::Duration kFirstSnapshotInterval = absl::Seconds(2);
constexpr absl::Duration kMaxSnapshotInterval = absl::Minutes(10);
// The loop waits no longer than this for a status file, whose mount may hang.
constexpr absl::Duration kStatusWriteTimeout = absl::Seconds(1);

}  // namespace

CoreDriver::CoreDriver(ServerMode mode, StateDir state, MemoryBudget budget, CallLoop& loop,
                       std::function<void(const std::string&)> warn)
    : mode_(mode),
      state_(std::move(state)),
      budget_(budget),
      loop_(loop),
      warn_(std::move(warn)),
      core_({.durable = mode == ServerMode::kStanding,
             .new_job_id = [] { return RandomId(kJobIdBytes); },
             .budget = budget},
            Now()),
      events_(state_),
      logs_({.path = [this](const std::string& id) { return state_.JobFile(id, "log"); },
             .read_only = mode == ServerMode::kReadOnly,
             .notify =
                 [this](const std::string& id, const std::string& text) {
                   loop_.Post([this, id, text] { core_.Notify(id, text); });
                 },
             .overflow_bytes = budget.backlog()}) {}

// Commands will show a job that has not ended as it is now.
CoreDriver::~CoreDriver() {
  for (const std::string& id : live_jobs_) StoreStatus(id, /*wait=*/false);
}

absl::Status CoreDriver::Recover() {
  const std::string path = state_.File("state.db");
  const auto damaged = [](const absl::Status& why) {
    return absl::DataLossError(absl::StrCat(
        why.message(), "; restore state.db*, or move them away: that gives up the running ",
        "jobs and all keys, and keeps the logs"));
  };
  ASSIGN_OR_RETURN(revoked_, ReadRevokedTickets(state_));
  absl::StatusOr<std::unique_ptr<Database>> database = Database::Open(path);
  if (absl::IsDataLoss(database.status())) return damaged(database.status());
  ASSIGN_OR_RETURN(database_, std::move(database));
  for (const std::string& id : MarkedRemovals(state_)) {
    // `muster rm` has removed the job's files. If this fails, the mark stays for the next start.
    absl::Status removed = database_->RemoveJob(id);
    if (removed.ok()) removed = RemoveStoredJob(state_, id);
    LOG_IF_ERROR(removed);
  }
  // Reading may have taken long, and the time that agents have to return counts from now.
  core_.Advance(Now());
  absl::Status restored = core_.Restore(*database_);
  if (absl::IsResourceExhausted(restored)) return restored;
  if (!restored.ok()) return damaged(Annotate(restored, path));

  committer_.emplace(
      [this](const std::vector<Write>& writes) { return database_->Commit(writes); },
      [this](uint64_t serial) { loop_.Post([this, serial] { core_.Committed(serial); }); }, warn_);
  ReconcileJobFiles();
  LOG(INFO) << "recovered " << Plural(std::ssize(live_jobs_), "live job") << " from "
            << Plural(database_->rows_at_open(), "row") << " of " << path;
  return absl::OkStatus();
}

// The last server may have died between a commit and the files that follow from it.
void CoreDriver::ReconcileJobFiles() {
  for (const std::string& id : StoredJobIds(state_)) {
    const std::optional<v1::JobStatus> job = core_.Status(id, /*brief=*/true);
    if (!job.has_value()) continue;
    if (job->phase() != v1::JobStatus::ENDED) {
      // A job whose file cannot be read goes on with an empty history.
      const absl::StatusOr<StoredJob> snapshot = ReadStoredJob(state_, id, /*brief=*/false);
      if (snapshot.ok()) core_.ResumeHistory(snapshot->status);
      ScheduleSnapshot(id, kFirstSnapshotInterval);
      continue;
    }
    const absl::StatusOr<StoredJob> stored = ReadStoredJob(state_, id, /*brief=*/true);
    if (!stored.ok() || stored->status.phase() != v1::JobStatus::ENDED) RestoreStatusFile(id);
  }
}

// The core has only an ended job's brief status in memory. No commit has begun yet, so this thread
// may use the database.
void CoreDriver::RestoreStatusFile(const std::string& job_id) {
  absl::StatusOr<std::vector<Row>> rows = database_->Read(PrefixRange(job_id + "/" + kEndRow));
  LOG_IF_ERROR(rows.status());
  if (record::End end; rows.ok() && !rows->empty() && end.ParseFromString(rows->front().value)) {
    WriteStatus(std::move(*end.mutable_status()));
  }
  logs_.End(job_id);
}

absl::Status CoreDriver::CreateJob(const v1::CreateJobRequest& job) {
  core_.Handle({.id = next_own_call_--}, job);
  const Effects effects = core_.TakeEffects();
  for (const v1::Event& event : effects.events) OnEvent(event);
  CHECK_EQ(std::ssize(effects.replies), 1);
  return effects.replies.front().status;
}

absl::Duration CoreDriver::EndBatch() {
  Effects effects = core_.TakeEffects();
  if (committer_.has_value()) committer_->Submit(std::move(effects.writes), effects.serial);
  for (RowRead& read : effects.reads) StartRead(std::move(read));
  for (const v1::Event& event : effects.events) OnEvent(event);
  for (Reply& reply : effects.replies) {
    const bool awaits_removal = removal_calls_.erase(reply.call) > 0;
    if (awaits_removal && removals_under_way_ > 0) {
      held_replies_.push_back(std::move(reply));
    } else {
      loop_.Send(std::move(reply));
    }
  }
  const absl::Time next = std::min(core_.NextDeadline(), TakeDueSnapshots());
  return next - Now();
}

void CoreDriver::StartRead(RowRead read) {
  committer_->BetweenCommits([this, read = std::move(read)] {
    absl::StatusOr<std::vector<Row>> rows = database_->Read(read.rows);
    if (!rows.ok()) rows = Annotate(rows.status(), "the server cannot read its state.db");
    LOG_IF_ERROR(rows.status());
    loop_.Post([this, id = read.id, rows = std::move(rows)]() mutable {
      core_.Loaded(id, std::move(rows));
    });
  });
}

MemoryPressure CoreDriver::pressure() const {
  return {
      .disk_is_behind = committer_.has_value() && committer_->backlog_bytes() > budget_.backlog(),
      .cache_is_full = core_.IsFull(),
      .answers_wait = core_.IsStarved()};
}

void CoreDriver::Revoke(CallId call, const std::string& ticket_id) {
  LOG(INFO) << "revoked the ticket " << ticket_id;
  revoked_.insert(ticket_id);
  status_thread_.Post([this, call, ticket_id] {
    // The other servers' tickets end with them.
    Reply reply = {.call = call};
    if (mode_ == ServerMode::kStanding) {
      reply.status = Annotate(StoreRevokedTicket(state_, ticket_id),
                              "the ticket is revoked only until the server stops");
    }
    if (reply.status.ok()) reply.message = v1::RevokeTicketResponse().SerializeAsString();
    loop_.Post([this, reply] { loop_.Send(reply); });
  });
}

void CoreDriver::OnEvent(const v1::Event& event) {
  if (mode_ == ServerMode::kReadOnly) return;
  const std::string& id = event.job_id();
  LOG(INFO) << "job " << id << ": " << DescribeEvent(event);
  if (event.has_job_removed()) {
    RemoveJobFiles(id);
    return;
  }
  if (event.has_job_created()) {
    ScheduleSnapshot(id, kFirstSnapshotInterval);
    logs_.Create(id);
    // Commands find an embedded server's job by its status file. They ask a standing server and not
    // its files, so those may lag, and a slow disk holds up no job.
    StoreStatus(id, /*wait=*/mode_ == ServerMode::kEmbedded);
  }
  if (event.has_job_ended()) OnJobEnded(id);
  events_.Append(event);
}

void CoreDriver::OnJobEnded(const std::string& job_id) {
  live_jobs_.erase(job_id);
  StoreStatus(job_id, /*wait=*/mode_ == ServerMode::kEmbedded);
  logs_.End(job_id);
}

void CoreDriver::StoreStatus(const std::string& job_id, bool wait) {
  std::optional<v1::JobStatus> status = core_.Status(job_id, /*brief=*/false);
  if (!status.has_value()) return;
  // The job's end is not in the database yet, so a crash would undo it.
  if (status->phase() == v1::JobStatus::ENDED && live_jobs_.contains(job_id)) return;
  WriteStatus(*std::move(status));
  if (wait) status_thread_.Drain(kStatusWriteTimeout);
}

void CoreDriver::WriteStatus(v1::JobStatus status) {
  being_written_.insert(status.id());
  StoredJob job{.standing = mode_ == ServerMode::kStanding, .status = std::move(status)};
  status_thread_.Post([this, job = std::move(job)]() mutable {
    const std::string id = job.status.id();
    const bool ended = job.status.phase() == v1::JobStatus::ENDED;
    const absl::Status written = WriteStoredJob(state_, std::move(job));
    if (ended && !written.ok()) {
      warn_(absl::StrCat("the job's end is not stored: ", written.message()));
    } else {
      LOG_IF_ERROR(written);
    }
    loop_.Post([this, id] { being_written_.erase(id); });
  });
}

void CoreDriver::ScheduleSnapshot(const std::string& job_id, absl::Duration interval) {
  live_jobs_.insert(job_id);
  snapshots_.emplace(Now() + interval, Snapshot{job_id, interval});
}

absl::Time CoreDriver::TakeDueSnapshots() {
  while (!snapshots_.empty() && snapshots_.begin()->first <= Now()) {
    const Snapshot due = std::move(snapshots_.extract(snapshots_.begin()).mapped());
    if (!live_jobs_.contains(due.job_id)) continue;
    if (!being_written_.contains(due.job_id)) StoreStatus(due.job_id, /*wait=*/false);
    ScheduleSnapshot(due.job_id, std::min(2 * due.interval, kMaxSnapshotInterval));
  }
  return snapshots_.empty() ? absl::InfiniteFuture() : snapshots_.begin()->first;
}

// The removal passes through each thread that writes to the job's directory, so that no write that
// is still queued makes the directory again.
void CoreDriver::RemoveJobFiles(const std::string& job_id) {
  const auto release_replies = [this] {
    if (--removals_under_way_ > 0) return;
    for (Reply& reply : held_replies_) loop_.Send(std::move(reply));
    held_replies_.clear();
  };
  const auto remove = [this, job_id, release_replies] {
    events_.Flush();
    const absl::Status removed = RemoveStoredJob(state_, job_id);
    if (!removed.ok()) warn_(std::string(removed.message()));
    loop_.Post(release_replies);
  };
  ++removals_under_way_;
  logs_.Remove(job_id, [this, remove] { status_thread_.Post(remove); });
}

}  // namespace muster
