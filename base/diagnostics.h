// Where glog's lines go, and which of them are written.
//
//   CHECK       An invariant is broken. It is always written, and ends the process.
//   LOG(...)    What an operator wants to find afterwards: a job's course (INFO), or an error that
//               does not end the job (WARNING). `muster serve` writes these, as MUSTER_DEBUG does.
//   VLOG(1)     Each step that a process takes. Only MUSTER_DEBUG writes these.
//
// What the user must read is not a diagnostic: see Say(). Never log a secret, a key's value or an
// environment.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "glog/logging.h"

// Logs an error that the caller can do nothing about. The message names what was tried.
#define LOG_IF_ERROR(status) ::muster::LogIfError(status, __FILE__, __LINE__)

namespace muster {

inline void LogIfError(const absl::Status& status, const char* file, int line) {
  if (!status.ok())
    google::LogMessage(file, line, google::GLOG_WARNING).stream() << status.message();
}

enum class Verbosity { kQuiet, kOperator, kDebug };

// Call it first in main(). The verbosity is kDebug if MUSTER_DEBUG is not empty, and else kQuiet.
void InitDiagnostics();
// Writes at least this much from now on.
void RaiseVerbosity(Verbosity verbosity);
bool IsDebugging();

// Sets what each line says it comes from, such as "agent n1". At first that is "muster".
void SetDiagnosticsSource(std::string source);

// Has each line written to `fd`, which stays the caller's, in one write. At first that is stderr.
void SetDiagnosticsOutput(int fd);

// Has each line, with its newline, passed to `writer` instead. The calls come from any thread, one
// at a time, and must not log. After a `fatal` line the process ends.
using DiagnosticsWriter = std::function<void(std::string line, bool fatal)>;
void SetDiagnosticsWriter(DiagnosticsWriter writer);

}  // namespace muster
