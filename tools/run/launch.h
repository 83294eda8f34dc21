// What `muster run` has settled before it forks.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/logs/renderer.h"
#include "client/report/verdict.h"
#include "deploy/launch/server_access.h"
#include "deploy/plan/plan.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/logs.pb.h"
#include "service/rpc/server.h"

namespace muster {

struct RunRequest {
  Plan plan;
  // A standing server's ticket file. Empty: embed a server.
  std::string ticket_path;
  // As typed after --state-dir.
  std::string state_dir;
  // What to show, and how.
  v1::ReadLogsRequest logs;
  RenderOptions render;
};

struct Launch {
  // Makes an embedded server listen, but starts neither gRPC nor a thread.
  static absl::StatusOr<Launch> Prepare(RunRequest request);

  // Starts gRPC.
  Client Connect() const;
  // How long agents go on without their server, and tasks after a stop signal.
  absl::Duration ReconnectWindow() const;
  absl::Duration Grace() const;

  RunRequest request;
  v1::CreateJobRequest job;
  JobReference reference;
  // The launcher's own, which may grant more than that of the agents.
  Ticket ticket;
  ServerAccess access;
  // Null and empty with a standing server.
  std::unique_ptr<Server> server;
  std::string job_dir;
};

}  // namespace muster
