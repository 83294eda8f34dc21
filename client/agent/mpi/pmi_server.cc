#include "client/agent/mpi/pmi_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/agent/mpi/mpi_variables.h"
#include "proto/shape.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// The port closes after this many wrong ids, since an id has only 28 bits.
constexpr int kMostWrongPmiIds = 256;
// This many connections may be open beside two for each rank. The oldest unidentified one yields.
constexpr size_t kSparePmiSockets = 64;
constexpr absl::Duration kSlowMpiInit = absl::Minutes(1);

absl::StatusOr<Fd> ListenOnLoopback() {
  ASSIGN_OR_RETURN(const std::vector<SocketAddress> addresses, LookUp({"127.0.0.1", 0}));
  return Listen(Bind(addresses.front(), /*reuse_address=*/false));
}

int ApplicationNumber(const v1::Shape& shape, const std::string& role) {
  const auto end = shape.roles().begin() + std::max(FindRole(shape, role), 0);
  return static_cast<int>(std::count_if(shape.roles().begin(), end, IsRanked));
}

}  // namespace

PmiServer::PmiServer(EventLoop& loop, Connection& connection, Hooks hooks)
    : loop_(loop), connection_(connection), hooks_(std::move(hooks)) {}

std::optional<PmiContact> PmiServer::Admit(const TaskContext& context) {
  if (world_ != nullptr && world_->attempt != context.wanted.attempt()) EndWorld();
  if (!TakesPartInMpi(context)) return std::nullopt;
  if (world_ == nullptr) BeginWorld(context);
  return PmiContact{world_->address, world_->ids.at(context.assignment.slot())};
}

void PmiServer::BeginWorld(const TaskContext& context) {
  std::map<int, PmiHost::Rank> ranks;
  const v1::Assignment* lowest = &context.assignment;
  for (const v1::Assignment& each : context.placement().assignments()) {
    if (!each.has_rank()) continue;
    ranks[each.slot()] = {each.task(), each.rank(),
                          ApplicationNumber(context.job.shape(), each.task().role())};
    if (each.rank() < lowest->rank()) lowest = &each;
  }
  const int attempt = context.wanted.attempt();
  // The pointer owns nothing, since the connection outlives the thread.
  const std::shared_ptr<Connection> connection(std::shared_ptr<void>(), &connection_);
  const Client client(connection, {.job = context.job.job_id(),
                                   .attempt = attempt,
                                   .task = lowest->task(),
                                   .patience = absl::Seconds(context.job.window_s())});
  world_.reset(
      new World{.attempt = attempt,
                .host = PmiHost(absl::StrCat("muster_", context.job.job_id(), "_", attempt),
                                context.placement().world_size(), ranks),
                .exchange = std::make_shared<PmiExchange>(client, lowest->rank()),
                .open_mpi_advice = OpenMpiAdvice(context)});
  std::set<int> taken;
  for (const auto& [slot, rank] : ranks) {
    int& id = world_->ids[slot];
    do {
      id = std::stoi(RandomId(/*bytes=*/4).substr(1), nullptr, 16);
    } while (!taken.insert(id).second);
  }

  absl::StatusOr<Fd> listener = ListenOnLoopback();
  if (!listener.ok()) {
    // Only an MPI program needs the port. It fails on this text, and prints it.
    LOG(WARNING) << "cannot serve MPI: " << listener.status().message();
    world_->address = "(Muster cannot listen on 127.0.0.1)";
    return;
  }
  world_->listener = *std::move(listener);
  world_->address =
      JoinHostPort("127.0.0.1", SocketAddress::Of(world_->listener).ToHostPort().port);
  world_->accepting = loop_.OnReadable(world_->listener.get(), [this] { Accept(); });
}

void PmiServer::Accept() {
  Fd fd(accept4(world_->listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!fd.valid()) {
    if (errno != EMFILE && errno != ENFILE) return;
    // Closing the port fails the ranks that wait at it, which would otherwise hang.
    hooks_.on_notice(absl::StrCat(ErrnoError("cannot serve MPI").message(), "; see 'ulimit -n'"));
    world_->accepting = {};
    world_->listener.Reset();
    return;
  }
  std::list<Socket>& sockets = world_->sockets;
  if (sockets.size() >= 2 * world_->ids.size() + kSparePmiSockets) {
    Close(*std::ranges::find(sockets, -1, &Socket::slot));
  }
  SetSocketOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  Socket& socket = sockets.emplace_back(Socket{.fd = std::move(fd)});
  socket.readable = loop_.OnReadable(socket.fd.get(), [this, &socket] { Read(socket); });
}

void PmiServer::Read(Socket& socket) {
  if (!Receive(socket)) Close(socket);
  ApplyEffects();
}

// Returns false if the socket is to be closed.
bool PmiServer::Receive(Socket& socket) {
  std::array<char, kPmiMaxLineBytes> buffer;
  const ssize_t count = recv(socket.fd.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
  socket.input.append(buffer.data(), count);
  while (true) {
    // A line that is too long is passed on unfinished, for the parser to refuse.
    const size_t end = socket.input.find('\n');
    if (end == std::string::npos && socket.input.size() <= kPmiMaxLineBytes) return true;
    const std::string line = socket.input.substr(0, end);
    socket.input.erase(0, line.size() + 1);
    if (socket.slot >= 0) {
      world_->host.LineReceived(socket.slot, line);
    } else if (!Identify(socket, line)) {
      return false;
    }
  }
}

bool PmiServer::Identify(Socket& socket, absl::string_view line) {
  const absl::StatusOr<PmiRequest> request = ParsePmiRequest(line);
  if (!request.ok() || request->command != "initack") return false;
  const std::optional<int> id = request->Number("pmiid");
  const auto task =
      std::ranges::find_if(world_->ids, [&](auto& each) { return each.second == id; });
  if (task == world_->ids.end()) {
    if (++world_->wrong_ids < kMostWrongPmiIds || !world_->listener.valid()) return false;
    hooks_.on_notice("closed the port for MPI, since some process kept sending it wrong ids");
    world_->accepting = {};
    world_->listener.Reset();
    return false;
  }
  const int slot = task->first;
  VLOG(1) << "slot " << slot << " has called MPI_Init";
  if (!world_->host.Connected(slot)) return false;
  // The task's last MPI program has finalized, but a child of it may hold its socket.
  world_->sockets.remove_if([&](const Socket& other) { return other.slot == slot; });
  socket.slot = slot;
  world_->slow_init = loop_.After(kSlowMpiInit, [this] { WarnOfSlowInit(); });
  return true;
}

void PmiServer::Close(Socket& socket) {
  if (socket.slot >= 0) world_->host.Disconnected(socket.slot);
  world_->sockets.remove_if([&](const Socket& other) { return &other == &socket; });
}

void PmiServer::WarnOfSlowInit() {
  const std::vector<v1::TaskId> tasks = world_->host.WaitingInInit();
  if (tasks.empty()) return;
  hooks_.on_notice(
      absl::StrCat(FormatTasks(tasks), " called MPI_Init ", HumanDuration(kSlowMpiInit),
                   " ago, and some of the job's ranks have not; ", kHowToKeepMpiApart));
}

// Makes the call on the thread, and gives the host its result if the attempt is still the same.
template <typename Call, typename Result>
void PmiServer::CallServer(Call call, void (PmiHost::*answer)(const Result&)) {
  thread_.Post([this, call = std::move(call), answer, exchange = world_->exchange] {
    loop_.Post([this, result = Result(call(*exchange)), answer, exchange] {
      VLOG_IF(1, !result.ok()) << "a call for MPI failed: " << result.status().message();
      if (world_ == nullptr || world_->exchange != exchange) return;
      (world_->host.*answer)(result);
      ApplyEffects();
    });
  });
}

void PmiServer::ApplyEffects() {
  PmiEffects effects = world_->host.TakeEffects();
  for (const auto& [slot, text] : effects.replies) {
    const auto socket = std::ranges::find(world_->sockets, slot, &Socket::slot);
    if (socket == world_->sockets.end()) continue;
    // A client reads each reply before its next request, so there is room unless it is broken.
    const ssize_t sent = send(socket->fd.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent != std::ssize(text)) Close(*socket);
  }
  for (const PmiAbort& abort : effects.aborts) hooks_.abort_task(abort);
  if (effects.find_mapping) {
    CallServer([](PmiExchange& exchange) { return exchange.FindMapping(); },
               &PmiHost::MappingFound);
  }
  if (effects.puts) {
    CallServer(
        [puts = *std::move(effects.puts)](PmiExchange& exchange) { return exchange.Barrier(puts); },
        &PmiHost::BarrierEnded);
  }
  if (effects.broken_barrier) {
    CallServer(
        [tasks = *effects.broken_barrier](PmiExchange& exchange) {
          return exchange.BarrierWith(tasks.first, tasks.second);
        },
        &PmiHost::BarrierEnded);
  }
}

void PmiServer::ReviewExit(int slot, v1::Exit& exit) {
  if (world_ == nullptr || !world_->ids.contains(slot)) return;
  // MPI_Abort exits without waiting for an answer, so its request may still be unread.
  const auto socket = std::ranges::find(world_->sockets, slot, &Socket::slot);
  if (socket != world_->sockets.end()) Read(*socket);
  world_->host.Exited(slot, exit);
  ApplyEffects();
  if (exit.detail().empty() && TellsOfOpenMpi(exit.stderr_tail())) {
    exit.set_detail(world_->open_mpi_advice);
  }
}

}  // namespace muster
