#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/console.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/job.pb.h"
#include "proto/ticket.h"
#include "service/core/memory.h"
#include "service/rpc/listener.h"
#include "service/storage/certificate.h"
#include "service/storage/state_dir.h"

namespace muster {

class Acceptor;
class CallLoop;
class CoreDriver;
class Router;
enum class ServerMode : uint8_t;

// A Muster server: standing, embedded or read-only. Use it from one thread at a time.
//
// Making a server starts neither gRPC nor a thread, so the caller may fork before Start(). Its
// sockets listen from the outset: a client that comes early waits in the kernel's queue, and never
// meets a reconnect back-off.
class Server {
 public:
  struct StandingOptions {
    // HOST:PORT. If it is empty, the server listens where it did last time.
    std::string listen;
    std::string advertise;
    // Use no TLS, and let in calls that have no secret.
    bool insecure = false;
    MemoryBudget memory;
  };
  // Makes a server for many jobs, which survive its restart. A state directory has at most one.
  static absl::StatusOr<std::unique_ptr<Server>> Standing(const StateDir& state,
                                                          const StandingOptions& options);

  struct EmbeddedOptions {
    // Start() creates this job, or returns why it is refused. Its `id` must be set.
    v1::CreateJobRequest job;
    // Also listen on a free port of all addresses, with TLS. That costs some milliseconds.
    bool tcp = false;
    MemoryBudget memory;
  };
  // Makes a server for one job, on a private Unix socket.
  static absl::StatusOr<std::unique_ptr<Server>> Embedded(const StateDir& state,
                                                          EmbeddedOptions options);

  // Makes a server that shows jobs from their status files and logs, and writes nothing.
  static absl::StatusOr<std::unique_ptr<Server>> ReadOnly(const StateDir& state,
                                                          std::vector<v1::JobStatus> jobs);

  // Calls Shutdown() with a timeout of zero, and closes the connections.
  ~Server();

  // Returns where the job's files are. An embedded server that cannot make them, as on a full disk,
  // moves to the temporary state directory and says so.
  const StateDir& state() const { return state_; }
  // Only a standing server's ticket names its TCP port. The others name a Unix socket.
  const Ticket& ticket() const { return ticket_; }
  // Returns an embedded server's address that no deleted file or hung mount can take away. Once the
  // server is dead anyone may listen there, so it is only for a process that learns of that death.
  const std::string& private_address() const { return private_address_; }
  // Returns the TCP port, or 0 if there is none.
  int port() const { return port_; }
  // Returns a ticket that reaches an embedded server's TCP port, which it must have, at `host`.
  Ticket TcpTicket(const std::string& host) const;

  // A child that is forked before Start() and does not exec must call this, or close the
  // descriptors itself: while it holds the sockets and the lock, a dead server looks alive. It must
  // then never destroy the server.
  void CloseInChild();

  // Starts gRPC and the server's threads, which inherit the signal mask. It raises the process's
  // soft limit on open files. `warn` gets what the server's owner should be told, on any of those
  // threads, and must not block.
  absl::Status Start(const std::function<void(const std::string&)>& warn = Say);

  // Makes the Unix socket and its ticket again if they have been deleted, and then also the status
  // of an embedded server's job. It does nothing unless the server runs.
  absl::Status RestoreFiles();

  // Stores what was received, and gives calls that are sending their last replies or reading logs
  // up to `timeout` to finish. Calls that would block get UNAVAILABLE. Then it removes the socket,
  // and an embedded server's tickets. gRPC's own threads stay, since its shutdown can take 10 s, so
  // end the process by _exit().
  void Shutdown(absl::Duration timeout = absl::Seconds(2));

 private:
  Server(ServerMode mode, StateDir state);
  absl::Status AddListener(absl::StatusOr<Listener> listener);
  absl::Status OpenUnixSocket(const std::string& socket_path, const std::string& ticket_path);
  absl::Status WriteLocalTicket();
  absl::Status OpenJobDirectory();
  absl::Status OpenTcp();
  void ReleaseFiles();

  const ServerMode mode_;
  StateDir state_;
  std::string secret_ = NewRootSecret();
  // Without keys, TCP connections have no TLS.
  std::optional<TlsKeys> keys_;
  bool allow_anonymous_ = false;
  MemoryBudget memory_;
  Ticket ticket_;
  std::string private_address_;
  int port_ = 0;
  v1::CreateJobRequest embedded_job_;
  std::vector<v1::JobStatus> read_only_jobs_;

  // The file of the Unix socket's ticket. Its lock shows that the server runs.
  Fd lock_;
  std::string lock_path_;
  std::vector<Listener> listeners_;
  std::vector<std::string> files_to_delete_;

  std::unique_ptr<CallLoop> loop_;
  std::unique_ptr<CoreDriver> driver_;
  std::unique_ptr<Router> router_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace muster
