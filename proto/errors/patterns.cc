#include "proto/errors/patterns.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"

namespace muster {
namespace {

using enum ErrorPattern::Trait;
constexpr auto kOwn = v1::TaskError::OWN;
constexpr auto kLost = v1::TaskError::LOST_PEER;
constexpr auto kTimeout = v1::TaskError::PEER_TIMEOUT;
constexpr auto kEitherSide = v1::TaskError::COMMUNICATION;

constexpr ErrorPattern kErrorPatterns[] = {
    // Muster's own. These may quote a verdict, so they come first.
    {kBarrierBroken, kLost},
    {kAttemptOver, kLost},
    {" at barrier '", kTimeout},
    {"timed out waiting for key", kEitherSide},

    // Launchers inside a task: torchrun, torch.multiprocessing.spawn and subprocess.run. For a
    // worker that a signal has killed, their word is all the evidence.
    {"failed (exitcode: -9)", kOwn, kFatal | kFromLauncher},
    {"failed (exitcode: -11)", kOwn, kFatal | kFromLauncher},
    {"failed (exitcode: -7)", kOwn, kFatal | kFromLauncher},
    {"terminated with signal SIGKILL", kOwn, kFatal | kFromLauncher},
    {"errors.ChildFailedError", kOwn, kEcho | kFromLauncher},
    {"api.SignalException", kOwn, kEcho | kFromLauncher},
    {"ProcessRaisedException", kOwn, kEcho | kFromLauncher},
    {"ProcessExitedException", kOwn, kEcho | kFromLauncher},
    {"subprocess.CalledProcessError", kOwn, kEcho},
    {"RendezvousTimeoutError", kTimeout},
    {"RendezvousClosedError", kLost},
    {"RendezvousConnectionError", kEitherSide},

    // The coordination service of JAX and TensorFlow. A JAX process that has raised waits at the
    // shutdown barrier, until every process ends with the same words.
    {"Shutdown barrier has failed", kLost, kEcho,
     "The first task at the barrier: /job:jax_worker/replica:0/task:"},
    {"stopped sending heartbeats", kLost, 0, "/job:jax_worker/replica:0/task:"},
    {"heartbeat timeout. This indicates that the remote task", kLost},
    {"Barrier timed out. Id: ", kTimeout},
    {"DEADLINE_EXCEEDED", kTimeout, kGeneric | kEcho},
    {"Barrier failed because", kLost},
    {"Failed to send RPC to coordination service", kEitherSide},
    {"Terminating process because the JAX distributed service", kLost, kEcho},
    {"Collective has timed out", kTimeout},
    {"Error reported from /job:", kLost},
    {"GRPC error information from remote target /job:", kLost},
    {"Collective ops is aborted by", kEitherSide},

    // CUDA. These two also hit the neighbours of a GPU that has failed.
    {"uncorrectable NVLink error", kEitherSide, kFatal},
    {"Invalid access of peer GPU memory", kEitherSide, kFatal},
    {"CUDA error: ", kOwn, kFatal},
    {"CUDA out of memory", kOwn},
    {"ncclUnhandledCudaError", kOwn, kFatal},

    // NCCL, and PyTorch's watchdog for it. A broken local port is an ncclRemoteError too.
    {"Got non-fatal async event: port error", kOwn, kHostFault},
    {"Got async event : port error", kOwn, kHostFault},
    {"async fatal event", kOwn, kHostFault},
    {"communicator encountered a fatal error", kOwn, kFatal},
    {"Error while creating shared memory segment", kOwn, kFatal},
    {"no socket interface found", kOwn, kFatal},
    {"collective operation timeout", kTimeout, kFatal},
    {"timed out in blocking wait", kTimeout, kFatal},
    {"Connection closed by remote peer", kLost, kFatal},
    {"ncclRemoteError", kEitherSide, kFatal},
    {"remote process exited or there was a network error", kEitherSide, kFatal},
    {"NCCL communicator was aborted", kEitherSide},
    {"watchdog got stuck for", kEitherSide, kFatal},
    {"Terminating the process after attempting to dump debug info", kEitherSide, kEcho},

    // PyTorch's store and barriers.
    {"The server socket has failed to", kOwn},
    {"failed to pass monitoredBarrier", kTimeout, 0, "]: Rank "},
    {"successfully reached monitoredBarrier", kLost},
    {"wait timeout after ", kTimeout, kGeneric},
    {"barrier timeout after ", kTimeout, kGeneric},
    {"Socket Timeout", kTimeout, kGeneric},
    {" seconds waiting for clients", kTimeout},
    {"The client socket has timed out", kTimeout},
    {"Timed out initializing process group", kTimeout},
    {"Connection was likely closed", kLost},
    {"Detected mismatch between collectives", kEitherSide},
    {"DDP expects same model across all ranks", kEitherSide},

    // Gloo. A rank that times out closes its connections, so its peers may then report a loss.
    {"Application timeout caused pair closure", kTimeout},
    {"Timed out waiting ", kTimeout, kGeneric},
    {"Read timeout", kTimeout, kGeneric},
    {"Write timeout", kTimeout, kGeneric},
    {"Connection closed by peer", kLost, kGeneric},
    {"Connection reset by peer", kLost, kGeneric},
    {"Broken pipe", kLost, kGeneric},
    {"Socket closed", kLost, kGeneric},
    {"Socket unexpectedly closed", kLost, kGeneric},

    // Horovod, Open MPI and MPICH.
    {"Horovod has been shut down", kLost},
    {"is stalled for longer than", kTimeout, kFatal},
    {"MPI_ERR_PROC_FAILED", kLost, kFatal},
    {"peer process has unexpectedly disconnected", kLost, kFatal},
    {"mca_btl_tcp_frag_recv: readv failed", kLost},
    {"Communication error with rank ", kLost, kFatal},
    {"Open MPI failed to TCP connect", kEitherSide},
    {"OFI poll failed", kEitherSide},

    // Any other error of those libraries.
    {"gloo/transport/", kEitherSide},
    {"Gloo connectFullMesh failed", kEitherSide},
    {"NCCL error", kEitherSide},
    {"DistNetworkError", kEitherSide},
    {"DistStoreError", kEitherSide},
    {"DistBackendError", kEitherSide},
    {"HorovodInternalError", kEitherSide},

    // Crashes of native code.
    {"Fatal Python error: Aborted", kOwn, kEcho},
    {"Fatal Python error: ", kOwn, kFatal},
    {"terminate called after throwing", kOwn, kFatal},
};

constexpr absl::string_view kMarksOfCollectiveLibraries[] = {"gloo/transport/",
                                                             "Gloo ",
                                                             "c10d",
                                                             "TCPStore",
                                                             "DistNetworkError",
                                                             "DistStoreError",
                                                             "DistBackendError",
                                                             "NCCL error",
                                                             "JAX distributed service",
                                                             "CoordinationService"};

// This is several times faster on a long text than string_view::find().
bool Occurs(absl::string_view text, absl::string_view output) {
  return !output.empty() &&
         memmem(output.data(), output.size(), text.data(), text.size()) != nullptr;
}

}  // namespace

std::vector<ErrorPattern> PatternsIn(absl::string_view output, const UserPatterns& user_patterns) {
  std::vector<ErrorPattern> found;
  for (const auto& [text, kind] : user_patterns) {
    if (Occurs(text, output)) found.push_back({text, kind, kind == kOwn ? int{kFatal} : 0});
  }
  std::ranges::sort(found, std::greater(), [](const ErrorPattern& pattern) {
    return std::pair(pattern.text.size(), pattern.text);
  });
  for (const ErrorPattern& pattern : kErrorPatterns) {
    if (Occurs(pattern.text, output)) found.push_back(pattern);
  }
  return found;
}

bool IsFromCollectiveLibrary(absl::string_view message, absl::string_view innermost_frame) {
  return absl::StrContains(innermost_frame, "/torch/distributed/distributed_c10d.py") ||
         absl::StrContains(innermost_frame, "/jax/_src/distributed.py") ||
         std::ranges::any_of(kMarksOfCollectiveLibraries, [&](absl::string_view mark) {
           return absl::StrContains(message, mark);
         });
}

}  // namespace muster
