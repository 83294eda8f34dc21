// Early returns for absl::Status, and statuses from errno.
#pragma once

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define MUSTER_JOIN_TOKENS(a, b) a##b
#define MUSTER_UNIQUE_NAME(line) MUSTER_JOIN_TOKENS(result_on_line_, line)

// ASSIGN_OR_RETURN(const int port, ParsePort(text));
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                            \
  auto MUSTER_UNIQUE_NAME(__LINE__) = (expression);                                     \
  if (!MUSTER_UNIQUE_NAME(__LINE__).ok()) return MUSTER_UNIQUE_NAME(__LINE__).status(); \
  target = *std::move(MUSTER_UNIQUE_NAME(__LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace muster {

// ErrnoError("cannot open ", path) is "cannot open x: Permission denied".
template <typename... Parts>
absl::Status ErrnoError(const Parts&... parts) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Puts "context: " before an error's message.
inline absl::Status Annotate(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace muster
