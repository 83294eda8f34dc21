// A Muster server, in each of its three uses.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/console.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/job.pb.h"
#include "proto/ticket.h"
#include "service/storage/state_dir.h"

namespace muster {

// Making a server starts neither gRPC nor a thread, so the caller may fork
// before Start(). Its sockets listen from the outset: a client that comes early
// waits in the kernel's queue, and never meets a reconnect back-off.
class Server {
 public:
  struct StandingOptions {
    // HOST:PORT. Empty: as the last time, or else a default.
    std::string listen;
    std::string advertise;
    // No TLS, and no secret needed.
    bool insecure = false;
  };
  // For many jobs, which survive its restart. One a state directory.
  static absl::StatusOr<std::unique_ptr<Server>> Standing(const StateDir& state,
                                                          const StandingOptions& options);

  struct EmbeddedOptions {
    // Its `id` must be set. Start() creates it, and returns its refusal.
    v1::CreateJobRequest job;
    // Also listen on all addresses, with TLS. That costs some milliseconds.
    bool tcp = false;
    // 0: the kernel picks.
    int port = 0;
    // No TLS on TCP. The secret is still needed.
    bool insecure = false;
  };
  // For one job, on a private Unix socket.
  static absl::StatusOr<std::unique_ptr<Server>> Embedded(const StateDir& state,
                                                          EmbeddedOptions options);

  // Shows jobs from their status files and logs. It writes nothing.
  static absl::StatusOr<std::unique_ptr<Server>> ReadOnly(const StateDir& state,
                                                          std::vector<v1::JobStatus> jobs);

  // Calls Shutdown() with no patience, and closes the connections.
  ~Server();

  // Where the job's files are. An embedded server that cannot make them, as on
  // a full disk, moves to the temporary state directory and says so.
  const StateDir& state() const;
  // An embedded server's names its Unix socket.
  const Ticket& ticket() const;
  // The TCP port, or 0, and a ticket that reaches it at `host`.
  int port() const;
  Ticket TcpTicket(const std::string& host) const;

  // A child forked before Start() that does not exec must call this, or close
  // the descriptors itself: while it holds the sockets and the lock, a dead
  // server looks alive. It must then never destroy the server.
  void CloseInChild();

  // Starts gRPC and the server's threads, which inherit the signal mask. It
  // raises the process's soft limit on open files. `warn` gets what the server's
  // owner should be told, on any of those threads.
  absl::Status Start(const std::function<void(const std::string&)>& warn = Say);

  // Stores what was received, and gives calls that are sending their last
  // replies or reading logs up to `patience` to finish. Then it removes an
  // embedded server's ticket and socket. Calls that would block get UNAVAILABLE.
  // gRPC's own threads stay, since its shutdown can take 10 s: end by _exit().
  void Shutdown(absl::Duration patience = absl::Seconds(2));

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);
  absl::Status OpenTcp(int port, bool insecure);

  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
