#include "deploy/plan/values.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "deploy/plan/frameworks.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::vector<std::string> LowerCaseWords(absl::string_view text) {
  return absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(", "), absl::SkipEmpty());
}

absl::StatusOr<int64_t> ParseSizeFrom(absl::string_view text, int64_t least) {
  if (absl::EqualsIgnoreCase(text, "off")) return 0;
  ASSIGN_OR_RETURN(const int64_t bytes, ParseBytes(text));
  if (bytes >= least || text == "0") return bytes;
  return InvalidArgument(Quoted(text), " is only ", HumanBytes(bytes),
                         "; give a unit, as in 512M or 8G");
}

}  // namespace

absl::StatusOr<int> ParseNumber(absl::string_view text, int least, int most) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return InvalidArgument(Quoted(text), " is not a whole number from ", least, " to ", most);
}

absl::StatusOr<Bounds> ParseBounds(absl::string_view text, int limit) {
  const size_t mark = text.find_first_of("-:", 1);
  ASSIGN_OR_RETURN(const int least, ParseNumber(text.substr(0, mark), 1, limit));
  if (mark == absl::string_view::npos) return Bounds{least, least};
  const absl::StatusOr<int> most = ParseNumber(text.substr(mark + 1), least, limit);
  if (!most.ok()) return Annotate(most.status(), "in the range " + Quoted(text));
  return Bounds{least, *most};
}

absl::StatusOr<Bounds> ParseTaskCount(absl::string_view text) {
  if (text == "0") return Bounds{};
  if (!absl::ConsumeSuffix(&text, "+")) return ParseBounds(text, kMaxTasks);
  ASSIGN_OR_RETURN(const int least, ParseNumber(text, 1, kMaxTasks));
  return Bounds{least, 0};
}

absl::StatusOr<int> ParseChoice(absl::string_view text,
                                absl::Span<const absl::string_view> choices) {
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (absl::EqualsIgnoreCase(text, choices[i])) return i;
  }
  return InvalidArgument(Quoted(text), " is not one of ", absl::StrJoin(choices, ", "));
}

absl::StatusOr<v1::Role::Kind> ParseKind(absl::string_view text) {
  ASSIGN_OR_RETURN(const int kind, ParseChoice(text, {"worker", "service", "sidecar"}));
  return static_cast<v1::Role::Kind>(kind);
}

absl::StatusOr<v1::Role::Strategy> ParseStrategy(absl::string_view text) {
  ASSIGN_OR_RETURN(const int strategy, ParseChoice(text, {"pack", "spread"}));
  return static_cast<v1::Role::Strategy>(strategy);
}

absl::StatusOr<std::vector<std::string>> ParseFrameworks(absl::string_view text) {
  std::vector<std::string> names = LowerCaseWords(text);
  for (const std::string& name : names) {
    RETURN_IF_ERROR(ParseChoice(name, kFrameworkChoices).status());
  }
  if (std::erase(names, "none") > 0 && !names.empty()) {
    return InvalidArgument("'none' cannot be combined with a framework; give one or the other");
  }
  return names;
}

absl::StatusOr<std::vector<std::string>> ParseDeviceTypes(absl::string_view text) {
  std::vector<std::string> types = LowerCaseWords(text);
  for (const std::string& type : types) {
    if (absl::ascii_isalpha(type[0]) &&
        std::all_of(type.begin(), type.end(), absl::ascii_isalnum)) {
      continue;
    }
    return InvalidArgument(Quoted(type), " is not a type of device such as gpu or cpu; to pick ",
                           "GPUs by number, set CUDA_VISIBLE_DEVICES");
  }
  return types;
}

absl::StatusOr<double> ParseSeconds(absl::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration duration, ParseDuration(text));
  if (duration > absl::Hours(24 * 365 * 100)) {
    return InvalidArgument(Quoted(text), " is longer than the limit of 100 years");
  }
  return absl::ToDoubleSeconds(duration);
}

absl::StatusOr<double> ParseTimeout(absl::string_view text) {
  ASSIGN_OR_RETURN(const double seconds, ParseSeconds(text));
  if (seconds > 0) return seconds;
  return InvalidArgument(
      "this time-out cannot be 0 or turned off; to wait long, give a time like 24h");
}

absl::StatusOr<double> ParseTimeoutOrOff(absl::string_view text) {
  return absl::EqualsIgnoreCase(text, "off") ? 0 : ParseSeconds(text);
}

absl::StatusOr<int64_t> ParseLimit(absl::string_view text) { return ParseSizeFrom(text, kKiB); }
absl::StatusOr<int64_t> ParseMemory(absl::string_view text) { return ParseSizeFrom(text, kMiB); }

absl::StatusOr<Variable> ParseVariable(absl::string_view text) {
  const size_t equals = text.find('=');
  const absl::string_view name = text.substr(0, equals);
  if (name.empty()) return InvalidArgument("the variable has no name; write it like NAME=VALUE");
  if (equals == absl::string_view::npos ||
      !std::all_of(name.begin(), name.end(), absl::ascii_isgraph)) {
    return InvalidArgument(Quoted(name), " does not set a variable; write it like NAME=VALUE");
  }
  if (std::ssize(text) >= kMaxVariableBytes) {
    return absl::OutOfRangeError(absl::StrCat(Quoted(name), " has ", text.size(),
                                              " bytes; Linux's limit is ", kMaxVariableBytes - 1));
  }
  Variable variable;
  variable.set_name(std::string(name));
  variable.set_value(std::string(text.substr(equals + 1)));
  return variable;
}

absl::StatusOr<std::pair<int, int>> ParseSignalPair(absl::string_view text) {
  const size_t equals = text.find('=');
  if (equals == absl::string_view::npos) {
    return InvalidArgument(Quoted(text), " is not a pair of signals; write it like USR1=TERM");
  }
  ASSIGN_OR_RETURN(const int from, ParseSignal(text.substr(0, equals)));
  ASSIGN_OR_RETURN(const int to, ParseSignal(text.substr(equals + 1)));
  for (const int handled : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) {
    if (from == handled) return std::pair(from, to);
  }
  return InvalidArgument(SignalName(from), " cannot be mapped; TERM, INT, HUP, USR1 and USR2 can");
}

absl::StatusOr<std::string> ParseInterface(absl::string_view text) {
  const size_t slash = text.find('/');
  const std::string head(text.substr(0, slash));
  in6_addr address;
  const bool is_v4 = inet_pton(AF_INET, head.c_str(), &address) == 1;
  const bool is_address = is_v4 || inet_pton(AF_INET6, head.c_str(), &address) == 1;
  const bool valid =
      slash == absl::string_view::npos
          ? !is_address && !head.empty() && head.size() < IFNAMSIZ &&
                std::all_of(head.begin(), head.end(), absl::ascii_isgraph)
          : is_address && ParseNumber(text.substr(slash + 1), 0, is_v4 ? 32 : 128).ok();
  if (valid) return std::string(text);
  return InvalidArgument(Quoted(text), " is neither an interface like ib0 nor a network like ",
                         "10.1.0.0/16");
}

absl::StatusOr<std::string> ParseText(absl::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty()) return InvalidArgument("the value is empty");
  return std::string(text);
}

}  // namespace muster
