#include "service/rpc/engine.h"

#include <algorithm>

#include "base/random_id.h"
#include "base/status.h"
#include "service/storage/job_files.h"

namespace muster {
namespace {

constexpr int kJobIdBytes = 6;
// A live job's status is stored ever more rarely, so that if its server is killed
// its tasks, hosts and attempts are still known.
constexpr absl::Duration kFirstSnapshot = absl::Seconds(2);
constexpr absl::Duration kRarestSnapshot = absl::Minutes(10);

}  // namespace

Engine::Engine(Mode mode, StateDir state, CallLoop& loop,
               std::function<void(const std::string&)> warn)
    : mode_(mode),
      state_(std::move(state)),
      loop_(loop),
      warn_(std::move(warn)),
      core_(
          {.durable = mode == Mode::kStanding, .new_job_id = [] { return RandomId(kJobIdBytes); }},
          wall_start_),
      logs_(LogOptions()) {}

// A job that has not ended is read as it was last seen.
Engine::~Engine() {
  for (const std::string& id : live_jobs_) StoreStatus(id, /*now=*/false);
}

absl::Time Engine::Now() const {
  return wall_start_ + absl::FromChrono(std::chrono::steady_clock::now() - steady_start_);
}

LogStore::Options Engine::LogOptions() {
  return {.path = [this](const std::string& id) { return state_.JobFile(id, "log"); },
          .read_only = mode_ == Mode::kReadOnly,
          .notify =
              [this](const std::string& id, const std::string& text) {
                loop_.Post([this, id, text] { core_.Notify(id, text); });
              }};
}

absl::Status Engine::Recover() {
  std::vector<Row> rows;
  absl::StatusOr<std::unique_ptr<Database>> database =
      Database::Open(state_.File("state.db"), rows);
  // Reading may have taken long, and agents' time to return counts from now.
  core_.Advance(Now());
  const absl::Status status =
      database.ok() ? Annotate(core_.Restore(std::move(rows)), state_.File("state.db"))
                    : database.status();
  if (!status.ok() && (database.ok() || absl::IsDataLoss(status))) {
    return absl::DataLossError(absl::StrCat(
        status.message(), "; restore state.db*, or move them away: that gives up the running ",
        "jobs and all keys, and keeps the logs"));
  }
  RETURN_IF_ERROR(status);
  database_ = *std::move(database);
  committer_.emplace(
      [this](const std::vector<Write>& writes) { return database_->Commit(writes); },
      [this](uint64_t serial) { loop_.Post([this, serial] { core_.Committed(serial); }); });
  CatchUpFiles();
  return absl::OkStatus();
}

// The last server may have died between a commit and the files that follow it.
void Engine::CatchUpFiles() {
  for (const std::string& id : StoredJobIds(state_)) {
    const std::optional<v1::JobStatus> job = core_.Status(id, /*brief=*/true);
    if (!job.has_value()) continue;
    if (job->phase() != v1::JobStatus::ENDED) {
      PlanSnapshot(id, kFirstSnapshot);
      continue;
    }
    const absl::StatusOr<StoredJob> stored = ReadStoredJob(state_, id, /*brief=*/true);
    if (!stored.ok() || stored->status.phase() != v1::JobStatus::ENDED) {
      v1::Event ended;
      ended.set_job_id(id);
      ended.mutable_job_ended();
      ApplyJobEvent(ended);
    }
  }
  for (const std::string& id : RemovalsToCatchUp(state_)) {
    v1::RemoveJobRequest request;
    request.set_job(id);
    if (core_.Status(id, /*brief=*/true).has_value()) {
      core_.Handle({.id = own_call_--}, request);
    } else {
      RemoveFiles(id);
    }
  }
}

absl::Status Engine::Create(const v1::CreateJobRequest& job) {
  core_.Handle({.id = own_call_--}, job);
  const Effects effects = core_.TakeEffects();
  for (const v1::Event& event : effects.events) ApplyJobEvent(event);
  return effects.replies.empty() ? absl::OkStatus() : effects.replies.front().status;
}

void Engine::Adopt(std::vector<v1::JobStatus> jobs) {
  for (v1::JobStatus& job : jobs) core_.Adopt(std::move(job));
}

void Engine::BeginBatch() { core_.Advance(Now()); }

absl::Duration Engine::EndBatch() {
  Effects effects = core_.TakeEffects();
  if (committer_.has_value()) committer_->Submit(std::move(effects.writes), effects.serial);
  for (const v1::Event& event : effects.events) ApplyJobEvent(event);
  for (Reply& reply : effects.replies) SendOrHold(std::move(reply));
  const absl::Time next = std::min(core_.NextDeadline(), TakeDueSnapshots());
  return next - Now();
}

void Engine::SendOrHold(Reply reply) {
  if (removal_calls_.erase(reply.call) > 0 && removals_ > 0) {
    held_.push_back(std::move(reply));
  } else {
    loop_.Send(std::move(reply));
  }
}

void Engine::ApplyJobEvent(const v1::Event& event) {
  if (mode_ == Mode::kReadOnly) return;
  // While a standing server runs, commands ask it and not its files, so these may
  // lag, and a slow disk holds up no job. An embedded server's job is found by its file.
  const bool now = mode_ == Mode::kEmbedded;
  switch (event.kind_case()) {
    case v1::Event::kJobCreated:
      PlanSnapshot(event.job_id(), kFirstSnapshot);
      logs_.Create(event.job_id());
      return StoreStatus(event.job_id(), now);
    case v1::Event::kJobEnded:
      live_jobs_.erase(event.job_id());
      StoreStatus(event.job_id(), now);
      return logs_.End(event.job_id());
    case v1::Event::kJobRemoved:
      return RemoveFiles(event.job_id());
    default:
      return;
  }
}

void Engine::StoreStatus(const std::string& job_id, bool now) {
  std::optional<v1::JobStatus> status = core_.Status(job_id, /*brief=*/false);
  if (!status.has_value()) return;
  // Its end is not on disk yet, and a crash would undo it.
  if (status->phase() == v1::JobStatus::ENDED && live_jobs_.contains(job_id)) return;
  auto store = [this, job = StoredJob{mode_ == Mode::kStanding, *std::move(status)}]() mutable {
    const bool ended = job.status.phase() == v1::JobStatus::ENDED;
    const absl::Status written = WriteStoredJob(state_, std::move(job));
    if (ended && !written.ok()) {
      warn_(absl::StrCat("the job's end is not stored: ", written.message()));
    }
  };
  if (!now) return files_.Post(std::move(store));
  files_.Drain();
  store();
}

void Engine::PlanSnapshot(const std::string& job_id, absl::Duration pause) {
  live_jobs_.insert(job_id);
  snapshots_.emplace(Now() + pause, Snapshot{job_id, pause});
}

absl::Time Engine::TakeDueSnapshots() {
  while (!snapshots_.empty() && snapshots_.begin()->first <= Now()) {
    const Snapshot due = std::move(snapshots_.extract(snapshots_.begin()).mapped());
    if (!live_jobs_.contains(due.job_id)) continue;
    StoreStatus(due.job_id, /*now=*/false);
    PlanSnapshot(due.job_id, std::min(2 * due.pause, kRarestSnapshot));
  }
  return snapshots_.empty() ? absl::InfiniteFuture() : snapshots_.begin()->first;
}

void Engine::RemoveFiles(const std::string& job_id) {
  const auto release = [this] {
    if (--removals_ > 0) return;
    for (Reply& reply : std::exchange(held_, {})) loop_.Send(std::move(reply));
  };
  const auto remove = [this, job_id, release] {
    const absl::Status removed = RemoveStoredJob(state_, job_id);
    if (!removed.ok()) warn_(std::string(removed.message()));
    loop_.Post(release);
  };
  ++removals_;
  logs_.Remove(job_id, [this, remove] { files_.Post(remove); });
}

}  // namespace muster
