// Finds the server that knows a job, for every command that takes JOB.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/option.h"
#include "client/connection.h"
#include "muster/v1/job.pb.h"
#include "service/rpc/server.h"

namespace muster {

struct LocatedJob {
  // Set if no live server has the job: it is read from its files, through a
  // server in this process. Its keys are gone, and it cannot be changed.
  std::unique_ptr<Server> reader;
  std::shared_ptr<Connection> connection;
  std::string id;
  // Set inside one of this job's tasks, from MUSTER_ATTEMPT.
  std::optional<int> attempt;
  // For Connection::Call(). Zero for an embedded server, which never comes
  // back: after UNAVAILABLE, Find(id) again gives the job as it ended.
  absl::Duration patience;
};

// The server is the first of: --ticket, --state-dir, MUSTER_TICKET, and the
// usual state directory.
class Locator {
 public:
  // These fill in this object.
  Option TicketOption();
  Option StateDirOption();
  std::vector<Option> Options() { return {TicketOption(), StateDirOption()}; }

  // --ticket, or else MUSTER_TICKET unless --state-dir was given. May be empty.
  std::string TicketPath() const;
  // As typed. May be empty.
  const std::string& ticket_option() const { return ticket_; }
  const std::string& state_dir_option() const { return state_dir_; }
  // The options with which another command finds the same server.
  std::string ShellWords() const;

  // `job` is a name or an id. Empty: MUSTER_JOB, or else the latest job.
  absl::StatusOr<LocatedJob> Find(const std::string& job) const;
  // Every job, oldest first, without its tasks and hosts. It names on stderr
  // those that cannot be read.
  absl::StatusOr<std::vector<v1::JobStatus>> List() const;
  // Deletes an ended job, by name or id, and returns its id.
  absl::StatusOr<std::string> Remove(const std::string& job) const;

 private:
  std::string ticket_;
  std::string state_dir_;
};

}  // namespace muster
