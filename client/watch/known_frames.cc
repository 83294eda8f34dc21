#include "client/watch/known_frames.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "base/process_ids.h"
#include "client/inspect/proc_files.h"

namespace muster {
namespace {

struct FramePattern {
  // A part of the file's path.
  absl::string_view file;
  // Empty: any function.
  absl::string_view function;

  bool Matches(const v1::Frame& frame) const {
    return (function.empty() || frame.function() == function) &&
           absl::StrContains(frame.file(), file);
  }
};

struct WaitRule {
  FramePattern frame;
  // Unset: the frame only passes the call on, so its caller decides.
  std::optional<WaitKind> kind;
};

// The first rule that matches a frame applies to it.
constexpr WaitRule kWaitRules[] = {
    // Python's own ways to block, and gRPC's.
    {{"/threading.py", "wait"}},
    {{"/selectors.py"}},
    {{"/queue.py", "get"}},
    {{"/multiprocessing/connection.py"}},
    {{"/multiprocessing/queues.py", "get"}},
    {{"/grpc/_"}},

    {{"/muster/client.py", "barrier"}, WaitKind::kPeers},
    {{"/muster/store.py"}, WaitKind::kPeers},
    {{"/muster/client.py"}},
    {{"/muster/connection.py"}},

    {{"/torch/_ops.py"}},
    {{"/torch/futures/"}},
    {{"/torch/distributed/checkpoint/"}, WaitKind::kNone},
    {{"/torch/distributed/elastic/"}, WaitKind::kNone},
    // A server waits in rpc.shutdown() for as long as the job lasts.
    {{"/torch/distributed/rpc/"}, WaitKind::kNone},
    // Launchers, and programs that have no peers, pass through these too.
    {{"/torch/distributed/", "<module>"}, WaitKind::kNone},
    {{"/torch/distributed/", "is_available"}, WaitKind::kNone},
    {{"/torch/distributed/", "is_initialized"}, WaitKind::kNone},
    {{"/torch/distributed/argparse_util.py"}, WaitKind::kNone},
    {{"/torch/distributed/launch"}, WaitKind::kNone},
    {{"/torch/distributed/run.py"}, WaitKind::kNone},
    {{"/torch/distributed/"}, WaitKind::kPeers},
    {{"/torch/nn/parallel/distributed.py"}, WaitKind::kPeers},
    {{"/torch/autograd/graph.py", "_engine_run_backward"}, WaitKind::kDevice},
    {{"/torch/autograd/__init__.py", "backward"}, WaitKind::kDevice},
    {{"/torch/autograd/__init__.py", "grad"}, WaitKind::kDevice},
    {{"/torch/", "synchronize"}, WaitKind::kDevice},
    {{"/torch/utils/data/dataloader.py", "_try_get_data"}, WaitKind::kLoader},

    {{"/jax/_src/distributed.py"}, WaitKind::kPeers},
    {{"/jax/experimental/multihost_utils.py"}, WaitKind::kPeers},
    {{"/jax/_src/array.py"}, WaitKind::kDevice},
    {{"/jax/_src/api.py", "try_to_block"}, WaitKind::kDevice},
    {{"/jax/_src/api.py", "block_until_ready"}, WaitKind::kDevice},
    {{"/jax/_src/interpreters/pxla.py", "__call__"}, WaitKind::kDevice},

    {{"/tensorflow/python/ops/gen_collective_ops.py"}, WaitKind::kPeers},
    {{"/tensorflow/python/eager/context.py", "ensure_initialized"}, WaitKind::kDevice},
    {{"/tensorflow/python/eager/execute.py", "quick_execute"}, WaitKind::kDevice},
    {{"/tensorflow/python/framework/ops.py", "_numpy"}, WaitKind::kDevice},

    {{"/horovod/", "synchronize"}, WaitKind::kPeers},
};

constexpr absl::string_view kDeviceCalls[] = {
    ".item()",
    ".cpu()",
    ".wait()",
    ".tolist()",
    ".synchronize(",
    ".block_until_ready(",
    "destroy_process_group(",
};

constexpr FramePattern kPythonsOwnWaits[] = {{"/threading.py"}, {"/selectors.py"}, {"/socket.py"}};
constexpr absl::string_view kCallsOfNativeWaits[] = {"futex", "ioctl", "poll", "ppoll"};

constexpr FramePattern kLaunchers[] = {
    {"/torch/distributed/elastic/agent/"},
    {"/torch/multiprocessing/spawn.py", "join"},
    {"/multiprocessing/process.py", "join"},
    {"/torch/distributed/launcher/api.py"},
    {"/subprocess.py"},
};

constexpr FramePattern kHelpers[] = {
    {"/torch/utils/data/_utils/worker.py"},
    {"/torch/_inductor/compile_worker/"},
    {"/multiprocessing/resource_tracker.py", "main"},
    {"/multiprocessing/pool.py", "worker"},
    {"/multiprocessing/managers.py", "serve_forever"},
    {"/concurrent/futures/process.py", "_process_worker"},
    {"/tensorboard/program.py"},
};

// A process that `multiprocessing` forked has its parent's frames outside this one.
constexpr FramePattern kStartOfChild = {"/multiprocessing/process.py", "_bootstrap"};

// The kernel keeps the first 15 bytes of a name.
constexpr absl::string_view kPeerThreadPrefixes[] = {"gloo_", "pt_gloo_", "pt_nccl_", "NCCL"};

// These start gRPC's threads only when they join a group. Other programs use gRPC for other ends.
constexpr absl::string_view kLibrariesThatJoinByGrpc[] = {"/jaxlib/", "/libtensorflow"};
constexpr absl::string_view kGrpcThread = "grpc_global_tim";

bool MatchesAny(absl::Span<const FramePattern> patterns, const v1::Frame& frame) {
  return std::ranges::any_of(patterns, [&](const FramePattern& one) { return one.Matches(frame); });
}

const WaitRule* FindWaitRule(const v1::Frame& frame) {
  for (const WaitRule& rule : kWaitRules) {
    if (rule.frame.Matches(frame)) return &rule;
  }
  return nullptr;
}

}  // namespace

WaitKind ClassifyFrames(const v1::ThreadStack& thread) {
  for (const v1::Frame& frame : thread.frames()) {
    const WaitRule* rule = FindWaitRule(frame);
    if (rule == nullptr) break;
    if (rule->kind.has_value()) return *rule->kind;
  }
  return WaitKind::kNone;
}

bool LineWaitsForDevice(absl::string_view source) {
  return std::ranges::any_of(
      kDeviceCalls, [&](absl::string_view call) { return absl::StrContains(source, call); });
}

bool MayWaitUnseen(const v1::ThreadStack& thread) {
  if (thread.frames().empty() || ClassifyFrames(thread) == WaitKind::kLoader) return false;
  if (MatchesAny(kPythonsOwnWaits, thread.frames(0))) return false;
  return thread.state() == v1::ThreadStack::RUNNING ||
         std::ranges::count(kCallsOfNativeWaits, thread.system_call()) > 0;
}

bool IsLaunching(const v1::ThreadStack& thread) {
  for (const v1::Frame& frame : thread.frames()) {
    if (frame.kind() == v1::Frame::USER) break;
    if (MatchesAny(kLaunchers, frame)) return true;
  }
  return false;
}

bool IsHelping(const v1::ThreadStack& thread) {
  return std::ranges::any_of(thread.frames(),
                             [](const v1::Frame& frame) { return MatchesAny(kHelpers, frame); });
}

bool IsImporting(const v1::ThreadStack& thread) {
  return std::ranges::any_of(thread.frames(), [](const v1::Frame& frame) {
    return frame.function() == "_find_and_load" && absl::StrContains(frame.file(), "importlib");
  });
}

bool HasJoinedPeers(pid_t pid) {
  bool uses_grpc = false;
  for (const pid_t thread : ThreadsOf(pid)) {
    const std::optional<inspect::ThreadStat> stat = inspect::ReadThreadStat(pid, thread);
    if (!stat) continue;
    for (const absl::string_view prefix : kPeerThreadPrefixes) {
      if (absl::StartsWith(stat->name, prefix)) return true;
    }
    uses_grpc |= stat->name == kGrpcThread;
  }
  if (!uses_grpc) return false;
  for (const inspect::Mapping& mapping : inspect::ReadMappings(pid)) {
    for (const absl::string_view library : kLibrariesThatJoinByGrpc) {
      if (absl::StrContains(mapping.path, library)) return true;
    }
  }
  return false;
}

const v1::Frame* InnermostUserFrame(const v1::ThreadStack& thread) {
  for (const v1::Frame& frame : thread.frames()) {
    if (kStartOfChild.Matches(frame)) break;
    const bool console_script = frame.function() == "<module>" &&
                                absl::StrContains(frame.file(), "/bin/") &&
                                !absl::EndsWith(frame.file(), ".py");
    // A framework that is used from a checkout does not look installed.
    if (frame.kind() == v1::Frame::USER && !console_script && FindWaitRule(frame) == nullptr) {
      return &frame;
    }
  }
  return nullptr;
}

}  // namespace muster
