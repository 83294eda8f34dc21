// Reads a job's output from a server into a Renderer.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/connection.h"
#include "client/logs/renderer.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// It resumes after a lost connection, with no gap or repeat, and takes only the
// server's word for the end. The connection and renderer must outlive it.
class Viewer {
 public:
  struct Options {
    // How long to go on trying while the server cannot be reached: before its
    // first answer, and after one.
    absl::Duration connect_timeout = absl::Seconds(5);
    absl::Duration reconnect_timeout = absl::Minutes(5);
    // Return the renderer's out_status() when that fails. Otherwise go on, for
    // the sake of stderr.
    bool stop_with_stdout = false;
  };

  Viewer(Connection& connection, Renderer& renderer, v1::ReadLogsRequest request, Options options);

  // Blocks until all that was asked for has gone to the renderer: when
  // following, until the job has ended and its last byte is shown. It leaves
  // Renderer::Finish() to the caller. UNAVAILABLE: its patience ran out.
  absl::Status Run();
  // The request that would go on from where Run() stopped.
  const v1::ReadLogsRequest& request() const { return request_; }
  // From any thread: makes Run() return CANCELLED, as soon as the renderer is
  // not blocked.
  void Cancel();

 private:
  // One call. OK means that the end was reached.
  absl::Status ReadCall();
  absl::Status Show(const v1::ReadLogsResponse& response);

  Connection& connection_;
  Renderer& renderer_;
  v1::ReadLogsRequest request_;
  const Options options_;
  // Whether the current call has been answered.
  bool answered_ = false;

  std::mutex mutex_;
  std::condition_variable cancellation_;
  bool cancelled_ = false;
  std::unique_ptr<Stream<v1::ReadLogsRequest, v1::ReadLogsResponse>> stream_;
};

}  // namespace muster
