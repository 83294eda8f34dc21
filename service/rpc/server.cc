#include "service/rpc/server.h"

#include <unistd.h>

#include <optional>

#include "base/console.h"
#include "base/status.h"
#include "proto/shape.h"
#include "service/rpc/doorman.h"
#include "service/rpc/engine.h"
#include "service/rpc/router.h"
#include "service/rpc/standing_address.h"
#include "service/storage/identity.h"
#include "service/storage/lock.h"

namespace muster {

struct Server::Parts {
  Parts(Engine::Mode mode, StateDir state) : mode(mode), state(std::move(state)) {}
  ~Parts() { Withdraw(); }

  absl::Status Listen(absl::StatusOr<Listener> listener);
  absl::Status OpenLocally(const std::string& socket, const std::string& ticket_path);
  absl::Status OpenEmbedded();
  absl::Status Prepare();
  void Withdraw();

  const Engine::Mode mode;
  StateDir state;
  std::string secret;
  std::optional<TlsKeys> keys;
  bool open = false;
  Ticket ticket;
  int port = 0;
  v1::CreateJobRequest first_job;
  std::vector<v1::JobStatus> stored_jobs;

  Fd lock;
  std::vector<Listener> listeners;
  // These mean nothing once the server has stopped.
  std::vector<std::string> live_files;

  std::unique_ptr<CallLoop> loop;
  std::optional<Engine> engine;
  std::optional<Router> router;
  std::optional<Doorman> doorman;
};

absl::Status Server::Parts::Listen(absl::StatusOr<Listener> listener) {
  RETURN_IF_ERROR(listener.status());
  if (listener->port != 0) port = listener->port;
  if (listener->port == 0) ticket = {.address = listener->address, .secret = secret};
  if (!listener->path.empty()) live_files.push_back(listener->path);
  listeners.push_back(*std::move(listener));
  return absl::OkStatus();
}

// The ticket goes into the file that `lock` holds.
absl::Status Server::Parts::OpenLocally(const std::string& socket, const std::string& ticket_path) {
  RETURN_IF_ERROR(Listen(ListenPrivately(socket)));
  // Writing before cutting lets a server restart on a full disk.
  const std::string line = FormatTicket(ticket) + "\n";
  RETURN_IF_ERROR(Annotate(WriteAll(lock.get(), line), ticket_path));
  if (mode == Engine::Mode::kStanding && ftruncate(lock.get(), std::ssize(line)) != 0) {
    return ErrnoError("cannot write ", ticket_path);
  }
  return absl::OkStatus();
}

absl::Status Server::Parts::OpenEmbedded() {
  const std::string& id = first_job.id();
  RETURN_IF_ERROR(MakeDirectories(state.JobDir(id)));
  ASSIGN_OR_RETURN(lock, LockFile(state.JobFile(id, "ticket"), /*wait=*/false));
  live_files.push_back(state.JobFile(id, "ticket"));
  return OpenLocally(state.JobFile(id, "socket"), state.JobFile(id, "ticket"));
}

absl::Status Server::Parts::Prepare() {
  if (mode == Engine::Mode::kStanding) return engine->Recover();
  if (mode == Engine::Mode::kEmbedded) return engine->Create(first_job);
  engine->Adopt(std::move(stored_jobs));
  return absl::OkStatus();
}

void Server::Parts::Withdraw() {
  listeners.clear();
  for (const std::string& path : std::exchange(live_files, {})) unlink(path.c_str());
  // This succeeds only if the job was never created.
  if (mode == Engine::Mode::kEmbedded && lock.valid()) rmdir(state.JobDir(first_job.id()).c_str());
  lock.Reset();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Standing(const StateDir& state,
                                                         const StandingOptions& options) {
  RETURN_IF_ERROR(Doorman::CheckLimit());
  auto parts = std::make_unique<Parts>(Engine::Mode::kStanding, state);
  const std::string local_ticket = state.File("local-ticket");
  absl::StatusOr<Fd> lock = LockFile(local_ticket, /*wait=*/false);
  if (absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError(absl::StrCat("a server is already running on ", state.path(),
                                                 "; use it, or give this one another --state-dir"));
  }
  ASSIGN_OR_RETURN(parts->lock, std::move(lock));
  const auto listen = [&](Identity& identity) {
    identity.insecure = options.insecure;
    return parts->Listen(ListenAsStanding(options.listen, options.advertise, identity));
  };
  ASSIGN_OR_RETURN(const Identity identity, AmendIdentity(state, listen));
  parts->secret = identity.secret;
  parts->open = options.insecure;
  if (!options.insecure) parts->keys = identity.keys;
  RETURN_IF_ERROR(parts->OpenLocally(state.File("socket"), local_ticket));
  ASSIGN_OR_RETURN(parts->ticket, StandingTicket(identity));
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

absl::StatusOr<std::unique_ptr<Server>> Server::Embedded(const StateDir& state,
                                                         EmbeddedOptions options) {
  RETURN_IF_ERROR(CheckJobId(options.job.id()));
  RETURN_IF_ERROR(Doorman::CheckLimit());
  auto parts = std::make_unique<Parts>(Engine::Mode::kEmbedded, state);
  parts->first_job = std::move(options.job);
  parts->secret = NewRootSecret();
  if (const absl::Status status = parts->OpenEmbedded(); !status.ok()) {
    // A full disk, or a file system without locks, must not keep a job from running.
    if (absl::IsAlreadyExists(status)) return status;
    parts->Withdraw();
    ASSIGN_OR_RETURN(parts->state, StateDir::MakeTemporary());
    RETURN_IF_ERROR(parts->OpenEmbedded());
    Say(absl::StrCat(status.message(), "; this job is kept in --state-dir ", parts->state.path()));
  }
  std::unique_ptr<Server> server(new Server(std::move(parts)));
  if (options.tcp) RETURN_IF_ERROR(server->OpenTcp(options.port, options.insecure));
  return server;
}

// The ticket serves commands on other hosts that share the state directory.
absl::Status Server::OpenTcp(int port, bool insecure) {
  RETURN_IF_ERROR(parts_->Listen(ListenOnTcp({.port = port})));
  if (!insecure) {
    ASSIGN_OR_RETURN(parts_->keys, MakeTlsKeys());
  }
  const std::string path = state().JobFile(parts_->first_job.id(), "tcp-ticket");
  parts_->live_files.push_back(path);
  return ReplaceFile(path, FormatTicket(TcpTicket(LikeliestOwnAddress(false))) + "\n");
}

absl::StatusOr<std::unique_ptr<Server>> Server::ReadOnly(const StateDir& state,
                                                         std::vector<v1::JobStatus> jobs) {
  auto parts = std::make_unique<Parts>(Engine::Mode::kReadOnly, state);
  parts->stored_jobs = std::move(jobs);
  parts->secret = NewRootSecret();
  RETURN_IF_ERROR(parts->Listen(ListenInProcess()));
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() { Shutdown(absl::ZeroDuration()); }

const StateDir& Server::state() const { return parts_->state; }
const Ticket& Server::ticket() const { return parts_->ticket; }
int Server::port() const { return parts_->port; }

Ticket Server::TcpTicket(const std::string& host) const {
  return {.address = JoinHostPort(host, parts_->port),
          .certificate = parts_->keys.has_value() ? parts_->keys->certificate : "",
          .secret = parts_->secret};
}

void Server::CloseInChild() {
  parts_->listeners.clear();
  parts_->live_files.clear();
  parts_->lock.Reset();
}

absl::Status Server::Start(const std::function<void(const std::string&)>& warn) {
  Parts& parts = *parts_;
  ASSIGN_OR_RETURN(parts.loop, CallLoop::Make(parts.keys));
  parts.engine.emplace(parts.mode, parts.state, *parts.loop, warn);
  RETURN_IF_ERROR(parts.Prepare());
  const auto admit = [&parts](const Listener& listener, Fd connection) {
    parts.loop->AddConnection(std::move(connection), listener.port != 0 && parts.keys.has_value());
  };
  parts.doorman.emplace(parts.listeners, admit, warn);
  const auto prove = [&parts](const HostPort& peer) { parts.doorman->Prove(peer); };
  parts.router.emplace(*parts.engine, Router::Options{parts.secret, parts.open, prove});
  parts.loop->Start(*parts.router);
  return absl::OkStatus();
}

// Whoever finds the lock free may read the job's files, so those come first.
void Server::Shutdown(absl::Duration patience) {
  if (parts_->router.has_value()) parts_->loop->Stop(patience);
  parts_->router.reset();
  parts_->engine.reset();
  parts_->doorman.reset();
  parts_->Withdraw();
}

}  // namespace muster
