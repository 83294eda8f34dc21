// Placeholders such as {ps_hosts} in users' commands.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/agent/task/task_context.h"

namespace muster {

enum class TextKind { kArgument, kShell };

// Other braces, and those after a `$`, stay as they are. In shell text a value is
// quoted as its place requires, so the shell reads it as it is. Fails if `text` asks
// for a role's addresses and they are too many.
absl::StatusOr<std::string> FillPlaceholders(absl::string_view text, TextKind kind,
                                             const TaskContext& context);

// Whether one of the program's commands may ask for a role's addresses.
bool MayListHosts(const Program& program);

// Returns the role's addresses, joined by commas, or nothing if `spec` leaves the role out.
std::optional<std::string> JoinedHosts(const v1::ClusterSpec& spec, absl::string_view role);

}  // namespace muster
