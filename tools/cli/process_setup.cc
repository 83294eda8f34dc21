#include "tools/cli/process_setup.h"

#include <fcntl.h>
#include <nss.h>
#include <unistd.h>

#include "absl/synchronization/mutex.h"
#include "base/diagnostics.h"
#include "base/process.h"
#include "grpc/support/log.h"
#include "grpcpp/version_info.h"
#include "proto/limits.h"

// From this version on, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MINOR >= 65
#include "absl/log/globals.h"
#endif

namespace muster {
namespace {

#ifdef MUSTER_STATIC
// A static glibc has these services built in, and would crash loading any other
// from a host with another glibc. This runs before glog's initialiser, which
// looks the user up when $USER is unset.
[[gnu::constructor(101)]] void UseBuiltInNameServices() {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
}
#endif

// Opens /dev/null as each closed stream, or the next file or socket would take its number. If that
// fails too, there is nothing better to open.
void OpenClosedStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void SilenceGrpc() {
#if GRPC_CPP_VERSION_MINOR >= 65
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  gpr_set_log_function([](gpr_log_func_args*) {});
#endif
}

}  // namespace

void SetUpProcess() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  OpenClosedStandardStreams();
  ExplainThreadShortage(kExitGaveUp);
  InitDiagnostics();
  if (!IsDebugging()) SilenceGrpc();
}

}  // namespace muster
