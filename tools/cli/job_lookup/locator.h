// Finds the server that knows a job, for every command that takes JOB.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/option.h"
#include "client/client.h"
#include "client/report/verdict.h"
#include "service/rpc/server.h"
#include "tools/cli/job_lookup/job_choice.h"

namespace muster {

struct LocatedJob {
  // Whether this process belongs to one of the job's tasks.
  bool IsOwn() const { return client.caller().attempt.has_value(); }
  // Whether the server is one that never comes back, as a launcher's. Once a call to it has failed
  // with UNAVAILABLE, a new Locator::Find() gives the job as it ended.
  bool HasEmbeddedServer() const { return client.caller().patience == absl::ZeroDuration(); }

  // If no live server has the job, this server in our own process reads it from its files. The
  // job's keys are then gone, and it cannot be changed.
  std::unique_ptr<Server> file_server;
  // It names the job by its id.
  Client client;
  // The job has ended, so its embedded server may be gone before the next call.
  bool server_is_exiting = false;
};

// Chooses the server from the first of: --ticket, --state-dir, MUSTER_TICKET, and the usual state
// directory.
class Locator {
 public:
  // The setters of these options write to this object.
  Option TicketOption();
  Option StateDirOption();
  std::vector<Option> Options() { return {TicketOption(), StateDirOption()}; }

  // Returns --ticket, or else MUSTER_TICKET unless --state-dir was given. It may be empty.
  std::string TicketPath() const;
  // These return the values as typed, which may be empty.
  const std::string& ticket_option() const { return ticket_; }
  const std::string& state_dir_option() const { return state_dir_; }
  // Returns the options with which another command finds the same server, or the same job.
  std::string ShellWords() const;
  JobReference Reference(const Client& job) const { return {job.caller().job, ShellWords()}; }

  // `job` is a name, an id, or failing both the start of an id. Empty means MUSTER_JOB, if that is
  // set.
  absl::StatusOr<LocatedJob> Find(const std::string& job, JobUse use = JobUse::kView) const;
  // Does the same for a command that changes the job, and fails if the job's server is gone.
  absl::StatusOr<Client> FindLive(const std::string& job) const;
  // Returns call(job.client). An embedded server ends with its job, so if it has gone, the call is
  // made once more on the job as it ended.
  template <typename Call>
  auto CallOrReadEnded(LocatedJob& job, Call call) const -> decltype(call(job.client)) {
    auto answer = call(job.client);
    if (!absl::IsUnavailable(answer.status()) || !job.HasEmbeddedServer()) return answer;
    ASSIGN_OR_RETURN(job, Find(job.client.caller().job));
    return call(job.client);
  }
  // Returns every job, oldest first, without its tasks and hosts. It names on stderr those that
  // cannot be read.
  absl::StatusOr<std::vector<v1::JobStatus>> List() const;
  // Returns a client of the ticket's server, or of each server that runs on the state directory.
  // Those that cannot be reached are left out, or fail their first call at once.
  std::vector<Client> Servers() const;
  // Deletes an ended job, by name or id, and returns its id.
  absl::StatusOr<std::string> Remove(const std::string& job) const;

  // Returns the path of the file that holds the output of the job's --on-end, or an empty string.
  std::string OnEndOutput(const std::string& job_id) const;

 private:
  // Returns act(job). If there is no such job, it tries again with the id that starts so.
  template <typename Act>
  auto WithWholeId(const std::string& job, JobUse use, Act act) const -> decltype(act(job));

  std::string ticket_;
  std::string state_dir_;
};

}  // namespace muster
