#include "tools/cli/job_lookup/local_jobs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work_queue.h"
#include "client/client.h"
#include "client/own_verdict.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "service/core/core.h"
#include "service/storage/job_files.h"
#include "service/storage/job_index.h"
#include "service/storage/lock.h"

namespace muster {
namespace {

// A list of jobs waits this long for a server that is paused, and asks this many at once.
constexpr absl::Duration kListTimeout = absl::Seconds(2);
constexpr size_t kMostServersAtOnce = 64;
// A server writes each live job's status at least every ten minutes. So after this long it is not
// merely being restarted, and the tasks have outlived their usual --reconnect-window.
constexpr absl::Duration kAbandonedAfter = absl::Hours(1);

// The dashboard looks at the same jobs again and again.
void SayOnce(absl::string_view text) {
  static Mutex mutex;
  static std::set<std::string> said;
  const MutexLock lock(mutex);
  if (said.emplace(text).second) Say(text);
}

bool HasEnded(const v1::JobStatus& job) { return job.phase() == v1::JobStatus::ENDED; }

struct LiveServer {
  Ticket ticket;
  std::vector<v1::JobStatus> jobs;
};

// Asks the server of the ticket at `path` for `job`, or for all jobs if that is unset. Its first
// answer must come within `timeout`.
absl::StatusOr<LiveServer> AskByTicket(const std::string& path,
                                       const std::optional<std::string>& job,
                                       absl::Duration timeout) {
  ASSIGN_OR_RETURN(Ticket ticket, ReadTicket(path));
  const Client client(ticket, {.job = job.value_or(""), .patience = absl::ZeroDuration()});
  LiveServer live{.ticket = std::move(ticket)};
  absl::StatusOr<v1::JobStatus> status;
  {
    WorkQueue caller;
    caller.Post([&] { status = client.GetJob(/*brief=*/true); });
    if (!caller.Drain(timeout)) client.connection()->Close();
  }
  if (!job.has_value()) {
    ASSIGN_OR_RETURN(live.jobs, client.ListJobs());
    return live;
  }
  if (absl::IsNotFound(status.status())) return live;
  ASSIGN_OR_RETURN(live.jobs.emplace_back(), std::move(status));
  return live;
}

// Asks the server that holds the lock on `local_ticket`, if any does.
// `tcp_ticket` reaches it if it runs on another host.
absl::StatusOr<std::optional<LiveServer>> AskLockHolder(const std::string& local_ticket,
                                                        const std::string& tcp_ticket,
                                                        const std::optional<std::string>& job,
                                                        absl::Duration timeout) {
  // For a moment, a server that starts or stops holds the lock and does not answer.
  const absl::Time deadline = MonotonicNow() + absl::Seconds(2);
  for (; MonotonicNow() < deadline; absl::SleepFor(absl::Milliseconds(20))) {
    for (const std::string& path : {local_ticket, tcp_ticket}) {
      if (!IsLocked(local_ticket)) return std::nullopt;
      absl::StatusOr<LiveServer> live = AskByTicket(path, job, timeout);
      if (live.ok()) return *std::move(live);
      VLOG(1) << "no answer by " << path << ": " << live.status();
    }
  }
  if (!IsLocked(local_ticket)) return std::nullopt;
  return absl::UnavailableError(
      absl::StrCat("the server that holds ", local_ticket,
                   " is paused or cannot be reached from here; continue it, or run this on the "
                   "host where it was started"));
}

// Brings a job that was read from its file up to date with its embedded server.
absl::Status AskEmbeddedServer(LocalJob& job, absl::Duration timeout = absl::InfiniteDuration()) {
  if (job.standing || job.server.has_value()) return absl::OkStatus();
  const std::string id = job.status.id();
  ASSIGN_OR_RETURN(auto live, AskLockHolder(job.state.JobFile(id, "ticket"),
                                            job.state.JobFile(id, "tcp-ticket"), id, timeout));
  if (live.has_value() && !live->jobs.empty()) {
    job.status = std::move(live->jobs.front());
    job.server = std::move(live->ticket);
  } else if (!HasEnded(job.status)) {
    // The server may have ended since the file was read. If it is unreadable now, that read stands.
    auto stored = ReadStoredJob(job.state, id, /*brief=*/true);
    if (stored.ok()) job.status = std::move(stored->status);
  }
  return absl::OkStatus();
}

// Returns what is known of a job whose status file cannot be read.
v1::JobStatus UnreadableJob(const std::string& id, const absl::Status& why) {
  v1::JobStatus job;
  job.set_id(id);
  job.set_phase(v1::JobStatus::ENDED);
  *job.mutable_verdict() = OwnVerdict(v1::Verdict::NONE, kExitGaveUp,
                                      absl::StrCat("its end is unknown: ", why.message()));
  return job;
}

using JobsById = std::map<std::string, LocalJob>;

// Returns the jobs that `wanted` may mean, or all of them, as their files have them.
JobsById ReadJobFiles(const StateDir& state, const std::optional<std::string>& wanted) {
  const bool by_id = wanted.has_value() && CheckJobId(*wanted).ok() &&
                     access(state.JobDir(*wanted).c_str(), F_OK) == 0;
  const std::vector<std::string> ids = by_id    ? std::vector{*wanted}
                                       : wanted ? CandidateJobIds(state, *wanted)
                                                : StoredJobIds(state);
  JobsById jobs;
  for (const std::string& id : ids) {
    absl::StatusOr<StoredJob> stored = ReadStoredJob(state, id, /*brief=*/true);
    if (stored.ok()) {
      jobs.emplace(id, LocalJob{state, stored->standing, std::move(stored->status)});
    } else if (by_id) {
      jobs.emplace(id, LocalJob{state, /*standing=*/false, UnreadableJob(id, stored.status())});
    } else if (!absl::IsNotFound(stored.status())) {
      SayOnce(absl::StrCat(stored.status().message(), "; 'muster logs ", id,
                           "' still shows its output, and 'muster rm ", id, "' removes it"));
    }
  }
  return jobs;
}

// Brings `jobs` up to date with the standing server. It is asked after the files are read, so a job
// that the server does not have is not merely new: the server has lost its database.
void AskStandingServer(const StateDir& state, const std::optional<std::string>& wanted,
                       JobsById& jobs) {
  auto live = AskLockHolder(state.File("local-ticket"), state.File("ticket"), wanted,
                            wanted ? absl::InfiniteDuration() : kListTimeout);
  if (!live.ok()) SayOnce(live.status().message());
  if (!live.ok() || !live->has_value()) return;
  LiveServer& server = **live;
  for (auto& [id, job] : jobs) job.standing = false;
  for (v1::JobStatus& job : server.jobs) {
    const std::string id = job.id();
    jobs.insert_or_assign(id, LocalJob{state, /*standing=*/true, std::move(job), server.ticket});
  }
}

void SortOldestFirst(std::vector<LocalJob>& jobs) {
  std::ranges::sort(jobs, {}, [](const LocalJob& job) { return job.status.created_at(); });
}

// Returns the jobs that `wanted` may mean, or all of them, oldest first.
absl::StatusOr<std::vector<LocalJob>> GatherJobs(const std::string& state_dir,
                                                 const std::optional<std::string>& wanted) {
  ASSIGN_OR_RETURN(const std::vector<StateDir> directories, StateDir::Existing(state_dir));
  std::vector<LocalJob> jobs;
  for (const StateDir& state : directories) {
    JobsById found = ReadJobFiles(state, wanted);
    AskStandingServer(state, wanted, found);
    for (auto& [id, job] : found) jobs.push_back(std::move(job));
  }
  SortOldestFirst(jobs);
  return jobs;
}

// A standing server has told GatherJobs() only of its latest job. This adds its live ones.
absl::Status AddLiveStandingJobs(std::vector<LocalJob>& jobs) {
  std::vector<LocalJob> live;
  absl::flat_hash_set<std::string> ids;
  for (const LocalJob& job : jobs) {
    if (!job.server.has_value()) continue;
    const Client server(*job.server, {.patience = absl::ZeroDuration()});
    ASSIGN_OR_RETURN(std::vector<v1::JobStatus> statuses, server.ListJobs(/*only_live=*/true));
    for (v1::JobStatus& status : statuses) {
      ids.insert(status.id());
      live.push_back({job.state, /*standing=*/true, std::move(status), job.server});
    }
  }
  std::erase_if(jobs, [&ids](const LocalJob& job) { return ids.contains(job.status.id()); });
  std::ranges::move(live, std::back_inserter(jobs));
  SortOldestFirst(jobs);
  return absl::OkStatus();
}

// Asks the embedded server of each job that has not ended. Returns a status for each job.
std::vector<absl::Status> AskEmbeddedServers(std::vector<LocalJob>& jobs) {
  std::vector<absl::Status> asked(jobs.size());
  std::array<WorkQueue, kMostServersAtOnce> callers;
  size_t calls = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (HasEnded(jobs[i].status) || jobs[i].standing) continue;
    callers[calls++ % callers.size()].Post(
        [&, i] { asked[i] = AskEmbeddedServer(jobs[i], kListTimeout); });
  }
  for (WorkQueue& caller : callers) caller.Drain();
  return asked;
}

// Returns when the job's server last wrote its status or its log.
absl::Time LastWritten(const LocalJob& job) {
  absl::Time last = absl::UnixEpoch();
  for (const char* name : {"status", "log"}) {
    struct stat file {};
    if (stat(job.state.JobFile(job.status.id(), name).c_str(), &file) != 0) continue;
    last = std::max(last, absl::TimeFromTimespec(file.st_mtim));
  }
  return last;
}

// Returns the job as lost with its server. Only the core knows how to word that, and it always
// finds a job that it has just adopted.
v1::JobStatus AsLostWithServer(const v1::JobStatus& job) {
  Core core({}, absl::Now());
  core.Adopt(job);
  return core.Status(job.id(), /*brief=*/true).value_or(job);
}

// Returns the id of the live job that `name` means, or nothing. Every live job is among `jobs`.
absl::StatusOr<std::string> ChooseLiveLocalJob(std::vector<LocalJob>& jobs, const std::string& name,
                                               JobUse use) {
  std::vector<v1::JobStatus> live;
  for (LocalJob& job : jobs) {
    if (HasEnded(job.status) || (!name.empty() && job.status.name() != name)) continue;
    // A server that holds its lock is alive, even if it cannot be reached from here.
    const bool unreachable = !AskEmbeddedServer(job).ok();
    if (unreachable || (job.server && !HasEnded(job.status))) live.push_back(job.status);
  }
  return ChooseLiveJob(live, name, use);
}

}  // namespace

absl::StatusOr<LocalJob> FindLocalJob(const std::string& state_dir, const std::string& job,
                                      JobUse use) {
  if (!job.empty()) RETURN_IF_ERROR(CheckJobName(job));
  ASSIGN_OR_RETURN(std::vector<LocalJob> jobs, GatherJobs(state_dir, job));
  const auto with_id = [&jobs](const std::string& id) {
    return std::find_if(jobs.rbegin(), jobs.rend(),
                        [&](const LocalJob& one) { return one.status.id() == id; });
  };
  auto found = with_id(job);
  if (found == jobs.rend() && PrefersLiveJob(use, job)) {
    RETURN_IF_ERROR(AddLiveStandingJobs(jobs));
    ASSIGN_OR_RETURN(const std::string id, ChooseLiveLocalJob(jobs, job, use));
    found = with_id(id);
  }
  if (found == jobs.rend()) {
    found = std::find_if(jobs.rbegin(), jobs.rend(), [&](const LocalJob& one) {
      return job.empty() || one.status.name() == job;
    });
  }
  if (found == jobs.rend()) {
    if (job.empty()) {
      return absl::NotFoundError(
          "there is no job here; start one with 'muster run', or pass --ticket or --state-dir");
    }
    return absl::NotFoundError(
        absl::StrCat("no job has the name or id ", Quoted(job), "; 'muster jobs' lists them"));
  }
  RETURN_IF_ERROR(AskEmbeddedServer(*found));
  return std::move(*found);
}

v1::JobStatus ReadWholeStatus(const LocalJob& job) {
  const std::string& id = job.status.id();
  if (job.standing && !HasEnded(job.status)) {
    SayOnce(absl::StrCat("the server of job ", id,
                         " is down, so the job shows as lost; its tasks may ",
                         "still run, and 'muster serve' takes it up again"));
  }
  absl::StatusOr<StoredJob> stored = ReadStoredJob(job.state, id, /*brief=*/false);
  if (stored.ok()) return std::move(stored->status);
  SayOnce(stored.status().message());
  return job.status;
}

absl::StatusOr<std::vector<v1::JobStatus>> ListLocalJobs(const std::string& state_dir) {
  ASSIGN_OR_RETURN(std::vector<LocalJob> jobs, GatherJobs(state_dir, std::nullopt));
  std::vector<v1::JobStatus> list;
  list.reserve(jobs.size());
  const std::vector<absl::Status> asked = AskEmbeddedServers(jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    LocalJob& job = jobs[i];
    if (!asked[i].ok()) SayOnce(asked[i].message());
    if (asked[i].ok() && !job.server.has_value() && !HasEnded(job.status)) {
      job.status.set_now_at(std::max(job.status.now_at(), ToSeconds(LastWritten(job))));
      job.status = AsLostWithServer(job.status);
    }
    if (!job.server.has_value()) job.status.set_now_at(ToSeconds(absl::Now()));
    list.push_back(std::move(job.status));
  }
  return list;
}

std::vector<Ticket> LocalServers(const std::string& state_dir) {
  std::vector<Ticket> tickets;
  const auto add = [&](const std::string& local_ticket, const std::string& tcp_ticket) {
    auto live = AskLockHolder(local_ticket, tcp_ticket, /*job=*/"", kListTimeout);
    if (live.ok() && live->has_value()) tickets.push_back(std::move((*live)->ticket));
  };
  // No server runs on a directory that cannot be read.
  for (const StateDir& state : StateDir::Existing(state_dir).value_or(std::vector<StateDir>())) {
    add(state.File("local-ticket"), state.File("ticket"));
    for (const std::string& id : StoredJobIds(state)) {
      add(state.JobFile(id, "ticket"), state.JobFile(id, "tcp-ticket"));
    }
  }
  return tickets;
}

absl::StatusOr<std::string> RemoveLocalJob(const std::string& state_dir, const std::string& job) {
  ASSIGN_OR_RETURN(LocalJob found, FindLocalJob(state_dir, job, JobUse::kRemove));
  const std::string id = found.status.id();
  if (found.server.has_value()) {
    const absl::Status removed =
        Client(*found.server, {.job = id, .patience = absl::ZeroDuration()}).Remove();
    // Another `rm` may have been first.
    if (removed.ok() || absl::IsNotFound(removed)) return id;
    if (found.standing || !absl::IsUnavailable(removed)) return removed;
    // An embedded server exits soon after its job ends, and may or may not have removed it first.
    found.server.reset();
    RETURN_IF_ERROR(AskEmbeddedServer(found));
    if (found.server.has_value()) return removed;
  }
  if (!found.standing) {
    RETURN_IF_ERROR(RemoveStoredJob(found.state, id));
  } else if (HasEnded(found.status) || absl::Now() - LastWritten(found) >= kAbandonedAfter) {
    RETURN_IF_ERROR(RemoveBehindServer(found.state, id));
  } else {
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id, " had not ended when its server stopped, and its tasks may still run; start ",
        "'muster serve' and stop it, or remove it once it has been silent for ",
        HumanDuration(kAbandonedAfter)));
  }
  return id;
}

}  // namespace muster
