#include "client/agent/task/placeholders.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/task/frameworks.h"
#include "proto/shape.h"

namespace muster {
namespace {

using MaybeValue = std::optional<std::string>;

absl::StatusOr<MaybeValue> PlaceholderValue(absl::string_view name, const TaskContext& context) {
  const v1::Placement& placement = context.placement();
  if (name == "job_name") return context.task().role();
  if (name == "task_index") return absl::StrCat(context.task().index());
  if (name == "task_port") return context.port();
  if (name == "master_addr") return placement.master_host();
  if (name == "master_port") return absl::StrCat(placement.master_port());
  if (name == "node_rank") return absl::StrCat(NodePlaceOf(context).node_rank);
  if (name == "num_nodes") return absl::StrCat(NodePlaceOf(context).num_nodes);
  if (!absl::ConsumeSuffix(&name, "_hosts")) return MaybeValue();
  if (FindRole(context.job.shape(), name) < 0) {
    return std::ranges::count(context.plan.empty_roles(), name) > 0 ? MaybeValue("") : MaybeValue();
  }
  if (MaybeValue hosts = JoinedHosts(context.wanted.spec(), name)) return hosts;
  return absl::OutOfRangeError(absl::StrCat("cannot fill in {", name,
                                            "_hosts}: the role's addresses exceed the 128 KiB of "
                                            "an argument; read them with 'muster spec'"));
}

// Follows which quotes are open in shell text.
class ShellQuotes {
 public:
  void Pass(char c) {
    if (escaped_) {
      escaped_ = false;
      return;
    }
    escaped_ = c == '\\' && open_ != '\'';
    if (c == open_) {
      open_ = kNone;
    } else if (open_ == kNone && (c == '\'' || c == '"')) {
      open_ = c;
    }
  }

  std::string Protect(const std::string& value) const {
    // Addresses need no quotes, so they are right even in a here-document.
    const auto is_plain = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains("_-.,:[]", c);
    };
    if (std::ranges::all_of(value, is_plain)) return value;
    if (open_ == kNone) return ShellQuote(value);
    if (open_ == '\'') return absl::StrReplaceAll(value, {{"'", "'\\''"}});
    return absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"$", "\\$"}, {"`", "\\`"}});
  }

 private:
  static constexpr char kNone = '\0';
  char open_ = kNone;
  bool escaped_ = false;
};

}  // namespace

absl::StatusOr<std::string> FillPlaceholders(absl::string_view text, TextKind kind,
                                             const TaskContext& context) {
  std::string filled;
  ShellQuotes quotes;
  for (size_t i = 0; i < text.size(); ++i) {
    quotes.Pass(text[i]);
    const bool opens = text[i] == '{' && (i == 0 || text[i - 1] != '$');
    const size_t close = opens ? text.find_first_of("{}", i + 1) : absl::string_view::npos;
    MaybeValue value;
    if (close != absl::string_view::npos && text[close] == '}') {
      ASSIGN_OR_RETURN(value, PlaceholderValue(text.substr(i + 1, close - i - 1), context));
    }
    if (value) {
      filled += kind == TextKind::kShell ? quotes.Protect(*value) : *value;
      i = close;
    } else {
      filled += text[i];
    }
  }
  return filled;
}

bool MayListHosts(const Program& program) {
  const auto lists = [](const std::string& text) { return absl::StrContains(text, "_hosts}"); };
  return std::ranges::any_of(program.argv(), lists) || std::ranges::any_of(program.init(), lists) ||
         lists(program.shell_command()) || lists(program.finalizer());
}

std::optional<std::string> JoinedHosts(const v1::ClusterSpec& spec, absl::string_view role) {
  for (const v1::ClusterSpec::Entry& entry : spec.roles()) {
    if (entry.role() == role) return absl::StrJoin(entry.addresses(), ",");
  }
  return std::nullopt;
}

}  // namespace muster
