// Reads a job's output from a server into a Renderer.
#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/connection.h"
#include "client/logs/renderer.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// A Viewer resumes after a lost connection, with no gap or repeat, and ends only when the server
// says that the output has. The connection and renderer must outlive it.
class Viewer {
 public:
  struct Options {
    // How long to go on trying while the server cannot be reached: before its
    // first answer, and after one.
    absl::Duration connect_timeout = absl::Seconds(5);
    absl::Duration reconnect_timeout = absl::Minutes(5);
    // Whether Run() returns the renderer's out_status() as soon as that is an error. Otherwise it
    // goes on, for the sake of stderr.
    bool stop_with_stdout = false;
  };

  Viewer(Connection& connection, Renderer& renderer, v1::ReadLogsRequest request, Options options);

  // Blocks until all that was asked for has gone to the renderer: when
  // following, until the job has ended and its last byte is shown. It leaves
  // Renderer::Finish() to the caller. It fails with UNAVAILABLE after a timeout, and with CANCELLED
  // once the connection is closed and the renderer is not blocked.
  absl::Status Run();
  // Returns the request that would go on from where Run() stopped.
  const v1::ReadLogsRequest& request() const { return request_; }

 private:
  // Makes one call, and returns OK if it reached the end of the output.
  absl::Status ReadCall();

  Connection& connection_;
  Renderer& renderer_;
  v1::ReadLogsRequest request_;
  const Options options_;
  // Whether the current call has been answered.
  bool answered_ = false;
};

}  // namespace muster
