#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/file_wait.h"
#include "client/client.h"
#include "client/logs/renderer.h"
#include "client/report/verdict.h"
#include "deploy/launch/route/server_access.h"
#include "deploy/plan/plan.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/logs.pb.h"
#include "service/rpc/server.h"
#include "tools/record/run_records.h"

namespace muster {

// What the command line asks of `muster run`.
struct RunRequest {
  // Returns the options with which another command finds the job, quoted for a shell.
  std::string LocatorWords() const;
  // Returns how to wait for a file system before the job has begun.
  FileWait WaitFor(std::string path) const;

  Plan plan;
  // The ticket file of a standing server. If it is empty, the supervisor embeds a server.
  std::string ticket_path;
  // The value of --state-dir, or empty.
  std::string state_dir;
  // Which output to show, and how.
  v1::ReadLogsRequest logs;
  RenderOptions render;
  // What to record of the run. It lacks the job's id, and a snapshot that is yet to be taken.
  RunRecord record;
  // Where the blocks are, if the record has the snapshot of an earlier run.
  std::string earlier_blocks;
};

// What `muster run` prepares before it forks. The foreground process and the supervisor each have
// a copy, and only the supervisor starts the server.
struct RunSetup {
  // Makes an embedded server listen, but starts neither gRPC nor a thread.
  static absl::StatusOr<RunSetup> Prepare(RunRequest request, const std::string& job_id);

  // Returns a client for the job. It starts gRPC's threads, so call it after the last fork.
  Client Connect() const;
  // Returns how long agents go on without their server.
  absl::Duration ReconnectWindow() const;
  // Returns how long tasks may go on after a stop signal.
  absl::Duration Grace() const;

  RunRequest request;
  v1::CreateJobRequest job;
  JobReference reference;
  // The launcher's own ticket, which may grant more than that of the agents.
  Ticket ticket;
  ServerAccess access;
  // With a standing server, these are null and empty.
  std::unique_ptr<Server> server;
  std::string job_dir;
};

}  // namespace muster
