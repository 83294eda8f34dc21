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

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "glog/logging.h"

// Logs an error that the caller can do nothing about. The message names what was tried.
#define LOG_IF_ERROR(expression)                                     \
  do {                                                               \
    const absl::Status logged_status = (expression);                 \
    LOG_IF(WARNING, !logged_status.ok()) << logged_status.message(); \
  } while (false)

namespace muster {

enum class Verbosity { kQuiet, kOperator, kDebug };

// Call it first in main(). The verbosity is kDebug if MUSTER_DEBUG is not empty, and else kQuiet.
void InitDiagnostics();
// Writes at least this much from now on.
void RaiseVerbosity(Verbosity verbosity);
bool IsDebugging();

// Sets what each line says it comes from, such as "agent n1", and the descriptor that it is written
// to, which stays the caller's. At first these are "muster" and stderr. A line is one write.
void SetDiagnosticsSource(std::string source);
void SetDiagnosticsOutput(int fd);

}  // namespace muster
