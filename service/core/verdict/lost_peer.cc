#include "service/core/verdict/lost_peer.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace muster {
namespace {

// In lower case.
constexpr std::array kLostPeerPhrases = {
    // The kernel's words, as Gloo, Python and most others pass them on.
    "connection reset by peer",
    "connection closed by peer",
    "connection closed by remote peer",
    // PyTorch's store, when rank 0 has gone.
    "connection was likely closed",
    "tcpstore server has shut down",
    "distnetworkerror",
    // NCCL.
    "remote process exited",
    "ncclremoteerror",
    "nccl communicator was aborted",
    "collective operation timeout",
    // The coordination service of TensorFlow and JAX.
    "error reported from /job:",
    "from remote target /job:",
    "stopped sending heartbeats",
    "another task died",
    "failed to send rpc to coordination service",
    "barrier failed because",
    // Horovod.
    "horovod has been shut down",
    kBarrierBroken,
    kAttemptOver,
};

bool BlamesPeer(absl::string_view text) {
  // An error that the task survived earlier says nothing about its end.
  const size_t traceback = text.rfind("Traceback (most recent call last)");
  if (traceback != absl::string_view::npos) text.remove_prefix(traceback);
  const std::string lower = absl::AsciiStrToLower(text);
  const auto says = [&](const char* phrase) { return absl::StrContains(lower, phrase); };
  return std::any_of(kLostPeerPhrases.begin(), kLostPeerPhrases.end(), says) ||
         (says("gloo") && (says("broken pipe") || says("timed out waiting")));
}

}  // namespace

bool ReportsLostPeer(const v1::Exit& exit) {
  // No library answers a lost peer with these.
  const bool own_fault = exit.signal() == SIGKILL || exit.signal() == SIGSEGV ||
                         exit.signal() == SIGBUS || !exit.out_of_memory().empty();
  if (exit.step() != v1::Exit::COMMAND || (own_fault && !exit.induced())) return false;
  return BlamesPeer(exit.stderr_tail());
}

bool RaisedFirst(const v1::Exit& exit) {
  absl::string_view text = exit.stderr_tail();
  text = text.substr(0, text.find("Terminating process because the JAX"));
  return absl::StrContains(text, "Traceback") && !BlamesPeer(text);
}

}  // namespace muster
