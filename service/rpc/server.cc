#include "service/rpc/server.h"

#include <unistd.h>

#include <algorithm>

#include "base/diagnostics.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/shape.h"
#include "service/rpc/acceptor.h"
#include "service/rpc/core_driver.h"
#include "service/rpc/log_queue.h"
#include "service/rpc/router.h"
#include "service/rpc/standing_address.h"
#include "service/storage/identity.h"
#include "service/storage/lock.h"

namespace muster {
namespace {

// So many work queues are first needed when tasks run, which may be on this host.
constexpr int kLateServerThreads = 3;

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Standing(const StateDir& state,
                                                         const StandingOptions& options) {
  RETURN_IF_ERROR(Acceptor::CheckDescriptorLimit());
  std::unique_ptr<Server> server(new Server(ServerMode::kStanding, state));
  const std::string local_ticket = state.File("local-ticket");
  absl::StatusOr<Fd> lock = LockFile(local_ticket, /*wait=*/false);
  if (absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError(absl::StrCat("a server is already running on ", state.path(),
                                                 "; use it, or give this one another --state-dir"));
  }
  ASSIGN_OR_RETURN(server->lock_, std::move(lock));
  const auto listen = [&](Identity& identity) {
    identity.insecure = options.insecure;
    return server->AddListener(ListenAsStanding(options.listen, options.advertise, identity));
  };
  ASSIGN_OR_RETURN(const Identity identity, AmendIdentity(state, listen));
  server->memory_ = options.memory;
  server->secret_ = identity.secret;
  server->allow_anonymous_ = options.insecure;
  if (!options.insecure) server->keys_ = identity.keys;
  RETURN_IF_ERROR(server->OpenUnixSocket(state.File("socket"), local_ticket));
  ASSIGN_OR_RETURN(server->ticket_, StandingTicket(identity));
  return server;
}

absl::StatusOr<std::unique_ptr<Server>> Server::Embedded(const StateDir& state,
                                                         EmbeddedOptions options) {
  RETURN_IF_ERROR(CheckJobId(options.job.id()));
  RETURN_IF_ERROR(Acceptor::CheckDescriptorLimit());
  std::unique_ptr<Server> server(new Server(ServerMode::kEmbedded, state));
  server->memory_ = options.memory;
  server->embedded_job_ = std::move(options.job);
  if (const absl::Status status = server->OpenJobDirectory(); !status.ok()) {
    // A full disk, or a file system without locks, must not keep a job from running.
    if (absl::IsAlreadyExists(status)) return status;
    server->ReleaseFiles();
    ASSIGN_OR_RETURN(server->state_, StateDir::MakeTemporary());
    RETURN_IF_ERROR(server->OpenJobDirectory());
    Say(absl::StrCat(status.message(), "; this job is kept in --state-dir ",
                     server->state_.path()));
  }
  ASSIGN_OR_RETURN(Listener in_process, ListenInProcess());
  server->private_address_ = in_process.address;
  server->listeners_.push_back(std::move(in_process));
  if (options.tcp) RETURN_IF_ERROR(server->OpenTcp());
  return server;
}

absl::StatusOr<std::unique_ptr<Server>> Server::ReadOnly(const StateDir& state,
                                                         std::vector<v1::JobStatus> jobs) {
  std::unique_ptr<Server> server(new Server(ServerMode::kReadOnly, state));
  server->read_only_jobs_ = std::move(jobs);
  RETURN_IF_ERROR(server->AddListener(ListenInProcess()));
  return server;
}

Server::Server(ServerMode mode, StateDir state) : mode_(mode), state_(std::move(state)) {}

Server::~Server() { Shutdown(absl::ZeroDuration()); }

absl::Status Server::AddListener(absl::StatusOr<Listener> listener) {
  RETURN_IF_ERROR(listener.status());
  if (listener->is_tcp()) {
    port_ = listener->port;
  } else {
    ticket_ = {.address = listener->address, .secret = secret_};
  }
  if (!listener->path.empty()) files_to_delete_.push_back(listener->path);
  listeners_.push_back(*std::move(listener));
  return absl::OkStatus();
}

// `lock_` must hold the file at `ticket_path`.
absl::Status Server::OpenUnixSocket(const std::string& socket_path,
                                    const std::string& ticket_path) {
  RETURN_IF_ERROR(AddListener(ListenPrivately(socket_path)));
  lock_path_ = ticket_path;
  return WriteLocalTicket();
}

absl::Status Server::WriteLocalTicket() {
  const auto socket = std::ranges::find_if(listeners_, [](auto& one) { return !one.path.empty(); });
  // The old ticket is overwritten and not truncated first, so a server can restart on a full disk.
  const std::string line = FormatTicket({.address = socket->address, .secret = secret_}) + "\n";
  RETURN_IF_ERROR(Annotate(WriteAll(lock_.get(), line), lock_path_));
  if (ftruncate(lock_.get(), std::ssize(line)) != 0) return ErrnoError("cannot write ", lock_path_);
  return absl::OkStatus();
}

absl::Status Server::RestoreFiles() {
  if (router_ == nullptr) return absl::OkStatus();
  const auto is_missing = [](const std::string& path) {
    return !path.empty() && access(path.c_str(), F_OK) != 0 && errno == ENOENT;
  };
  if (is_missing(lock_path_)) {
    // A standing server's directory is not made again, since its database would not be there.
    const bool embedded = mode_ == ServerMode::kEmbedded;
    if (embedded) RETURN_IF_ERROR(MakeDirectories(state_.JobDir(embedded_job_.id())));
    ASSIGN_OR_RETURN(lock_, LockFile(lock_path_, /*wait=*/false));
    RETURN_IF_ERROR(WriteLocalTicket());
    if (embedded) loop_->Post([this] { driver_->StoreStatus(embedded_job_.id(), /*wait=*/false); });
    LOG(INFO) << "made " << lock_path_ << " again";
  }
  for (size_t i = 0; i < listeners_.size(); ++i) {
    const std::string& path = listeners_[i].path;
    if (!is_missing(path)) continue;
    if (!path.starts_with(state_.path())) RETURN_IF_ERROR(MakeUserTempDir().status());
    ASSIGN_OR_RETURN(Listener listener, ListenAtPath(path));
    acceptor_->Replace(i, std::move(listener.fd));
    LOG(INFO) << "made " << path << " again";
  }
  return absl::OkStatus();
}

absl::Status Server::OpenJobDirectory() {
  const std::string& id = embedded_job_.id();
  const std::string ticket_path = state_.JobFile(id, "ticket");
  RETURN_IF_ERROR(MakeDirectories(state_.JobDir(id)));
  ASSIGN_OR_RETURN(lock_, LockFile(ticket_path, /*wait=*/false));
  files_to_delete_.push_back(ticket_path);
  return OpenUnixSocket(state_.JobFile(id, "socket"), ticket_path);
}

absl::Status Server::OpenTcp() {
  RETURN_IF_ERROR(AddListener(ListenOnTcp({})));
  ASSIGN_OR_RETURN(keys_, MakeTlsKeys());
  // This ticket serves commands on other hosts that share the state directory.
  const std::string path = state_.JobFile(embedded_job_.id(), "tcp-ticket");
  files_to_delete_.push_back(path);
  return ReplaceFile(path,
                     FormatTicket(TcpTicket(LikeliestOwnAddress(/*ipv4_only=*/false))) + "\n");
}

Ticket Server::TcpTicket(const std::string& host) const {
  return {.address = JoinHostPort(host, port_),
          .certificate = keys_.value().certificate,
          .secret = secret_};
}

void Server::CloseInChild() {
  listeners_.clear();
  files_to_delete_.clear();
  lock_.Reset();
}

absl::Status Server::Start(const std::function<void(const std::string&)>& warn) {
  if (mode_ == ServerMode::kEmbedded && IsDebugging()) StartLogQueue();
  ASSIGN_OR_RETURN(loop_, CallLoop::Make(keys_, memory_));
  driver_ = std::make_unique<CoreDriver>(mode_, state_, memory_, *loop_, warn);
  if (mode_ == ServerMode::kStanding) RETURN_IF_ERROR(driver_->Recover());
  if (mode_ == ServerMode::kEmbedded) RETURN_IF_ERROR(driver_->CreateJob(embedded_job_));
  for (v1::JobStatus& job : read_only_jobs_) driver_->core().Adopt(std::move(job));

  const auto on_connection = [this](const Listener& listener, Fd connection) {
    loop_->AddConnection(std::move(connection), listener.is_tcp() && keys_.has_value());
  };
  acceptor_ = std::make_unique<Acceptor>(listeners_, on_connection, warn);
  const auto on_authenticated = [this](const HostPort& peer) {
    acceptor_->MarkAuthenticated(peer);
  };
  router_ = std::make_unique<Router>(
      *driver_, Router::Options{secret_, allow_anonymous_, on_authenticated, embedded_job_.id()});
  if (mode_ != ServerMode::kReadOnly) ReserveThreads(kLateServerThreads);
  LOG(INFO) << "the server has started at " << ticket_.address << ", on " << state_.path()
            << ", with a memory budget of " << HumanBytes(memory_.total);
  loop_->Start(*router_);
  return absl::OkStatus();
}

void Server::Shutdown(absl::Duration timeout) {
  const bool running = router_ != nullptr;
  const bool started = driver_ != nullptr;
  if (running) loop_->Stop(timeout);
  router_.reset();
  // Whoever finds the lock free may read the job's files, so the driver finishes them first.
  driver_.reset();
  acceptor_.reset();
  ReleaseFiles();
  LOG_IF(INFO, running) << "the server has stopped";
  if (mode_ == ServerMode::kEmbedded && started) StopLogQueue();
}

void Server::ReleaseFiles() {
  listeners_.clear();
  for (const std::string& path : files_to_delete_) {
    PLOG_IF(WARNING, unlink(path.c_str()) != 0 && errno != ENOENT) << "cannot delete " << path;
  }
  files_to_delete_.clear();
  // This succeeds only if the job was never created, so that its directory is empty.
  if (mode_ == ServerMode::kEmbedded && lock_.valid()) {
    rmdir(state_.JobDir(embedded_job_.id()).c_str());
  }
  lock_.Reset();
}

}  // namespace muster
