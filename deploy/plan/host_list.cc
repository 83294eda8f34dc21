#include "deploy/plan/host_list.h"

#include <arpa/inet.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/host_pattern.h"
#include "deploy/plan/values.h"
#include "proto/limits.h"

namespace muster {
namespace {

// An entry such as `ann@n[1-2]:4 port=2201`, before its range is expanded.
struct HostEntry {
  std::string pattern;
  std::string user;
  std::string gateways;
  int port = 0;
  std::optional<int> slots;
  std::optional<int> max_slots;
  bool excluded = false;
};

// These go on a remote shell's command line, where a leading '-' is an option.
bool IsSafeWord(absl::string_view word, absl::string_view punctuation) {
  return !word.empty() && word[0] != '-' && std::all_of(word.begin(), word.end(), [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

bool IsAllDigits(absl::string_view word) {
  return !word.empty() && std::all_of(word.begin(), word.end(), absl::ascii_isdigit);
}

absl::Status CheckHostName(const std::string& name) {
  if (absl::StartsWith(name, "-")) {
    return InvalidArgument(Quoted(name), " is not a host: a name cannot start with '-'");
  }
  if (!IsSafeWord(name, "._-+/%:")) {
    return InvalidArgument(Quoted(name), " is not a host; a name has only ASCII letters, digits ",
                           "and . _ - + / %, and names are separated by commas");
  }
  if (IsAllDigits(name)) {
    return InvalidArgument(Quoted(name), " is not a host; write a count like n1:", name,
                           " or n1 slots=", name);
  }
  in6_addr address;
  if (absl::StrContains(name, ':') &&
      inet_pton(AF_INET6, name.substr(0, name.find('%')).c_str(), &address) != 1) {
    return InvalidArgument(Quoted(name), " is neither HOST:SLOTS nor an IPv6 address");
  }
  return absl::OkStatus();
}

absl::Status SetEntryUser(HostEntry& entry, absl::string_view user) {
  if (!IsSafeWord(user, "._-@\\$")) return InvalidArgument(Quoted(user), " is not a user's name");
  entry.user = std::string(user);
  return absl::OkStatus();
}

absl::Status SetEntrySlots(std::optional<int>& slots, absl::string_view text) {
  if (slots)
    return InvalidArgument("the number of slots is given twice; keep one, as in n1 slots=4");
  const absl::StatusOr<int> count = ParseNumber(text, 0, kMaxSlots);
  if (count.ok()) slots = *count;
  return Annotate(count.status(), "slots");
}

// Adds a gateway such as `gw` or `ann@gw`.
absl::Status AddGateway(HostEntry& entry, absl::string_view gateway) {
  const size_t at = gateway.rfind('@');
  // ssh puts a gateway into a command for the shell, and expands each % there.
  if (!IsSafeWord(gateway.substr(at + 1), "._-") ||
      (at != absl::string_view::npos && !IsSafeWord(gateway.substr(0, at), "._-"))) {
    return InvalidArgument(Quoted(gateway), " is not a gateway; write it like gw!n1 or ann@gw!n1, ",
                           "or give the host a ProxyJump in ssh_config");
  }
  absl::StrAppend(&entry.gateways, entry.gateways.empty() ? "" : ",", gateway);
  return absl::OkStatus();
}

absl::StatusOr<HostEntry> ParseHostWord(absl::string_view word) {
  HostEntry entry;
  entry.excluded = absl::ConsumePrefix(&word, "^");
  for (size_t end = 0; (end = word.find('!')) != absl::string_view::npos;) {
    RETURN_IF_ERROR(AddGateway(entry, word.substr(0, end)));
    word.remove_prefix(end + 1);
  }
  if (const size_t at = word.rfind('@'); at != absl::string_view::npos) {
    // pdsh may put its transport first.
    RETURN_IF_ERROR(SetEntryUser(entry, absl::StripPrefix(word.substr(0, at), "ssh:")));
    word.remove_prefix(at + 1);
  }
  const size_t close = word.find(']');
  const bool bracketed =
      absl::StartsWith(word, "[") && close != absl::string_view::npos && word.find(':') < close;
  const bool bare_ipv6 = !bracketed && std::count(word.begin(), word.end(), ':') > 1;
  const size_t mark = word.find_first_of(bare_ipv6 ? "*" : ":*", bracketed ? close : 0);
  if (mark != absl::string_view::npos) {
    const absl::Status counted = SetEntrySlots(entry.slots, word.substr(mark + 1));
    if (!counted.ok()) {
      return InvalidArgument(Quoted(word), ": ", counted.message(), "; for ssh's port add port=N");
    }
    word = word.substr(0, mark);
  }
  if (bracketed && word.size() == close + 1) word = word.substr(1, close - 1);
  entry.pattern = std::string(word);
  return entry;
}

absl::Status SetEntryField(HostEntry& entry, absl::string_view word) {
  const std::pair<std::string, std::string> field = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const std::string key = absl::StrReplaceAll(absl::AsciiStrToLower(field.first), {{"-", "_"}});
  if (key == "slots" || key == "count" || key == "cpu") {
    return SetEntrySlots(entry.slots, field.second);
  }
  if (key == "max_slots") return SetEntrySlots(entry.max_slots, field.second);
  if (key == "user" || key == "username") return SetEntryUser(entry, field.second);
  if (key == "port") {
    const absl::StatusOr<int> port = ParseNumber(field.second, 1, 65535);
    entry.port = port.value_or(0);
    return Annotate(port.status(), "port");
  }
  // These mean something only to Hydra.
  if (key == "binding" || key == "ifhn") return absl::OkStatus();
  return InvalidArgument(Quoted(field.first), " is not a setting of a host; use slots=, port= or ",
                         "user=");
}

// Returns the words between two commas, with `slots = 4` as one.
std::vector<std::string> EntryWords(absl::string_view text) {
  std::vector<std::string> words;
  for (const absl::string_view word : SplitOutsideBrackets(text, " \t\r\n")) {
    if (words.empty() || (word[0] != '=' && words.back().back() != '=')) words.emplace_back();
    absl::StrAppend(&words.back(), word);
  }
  return words;
}

// Whether the line is of a form that only Ansible's inventories have: `[group]`, `[group:vars]`,
// `n1 ansible_user=ann`, `n[01:04]`, or the first key of one in YAML.
bool IsAnsibleLine(absl::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  if (absl::StrContains(line, "ansible_") && absl::StrContains(line, '=')) return true;
  if (line == "---" || line == "all:" || line == "hosts:") return true;
  const size_t open = line.find('[');
  const size_t close = line.find(']');
  if (close == absl::string_view::npos || close < open) return false;
  const absl::string_view inside = line.substr(open + 1, close - open - 1);
  const auto colons = std::count(inside.begin(), inside.end(), ':');
  const bool is_whole_line = open == 0 && close == line.size() - 1;
  return colons == 1 ||
         (colons == 0 && is_whole_line && absl::c_any_of(inside, absl::ascii_isalpha));
}

// Grid Engine's lines go on after the host and its count, with `QUEUE@HOST` and the processors.
absl::string_view WithoutGridEngineColumns(absl::string_view line) {
  const std::vector<absl::string_view> words = SplitOutsideBrackets(line, " \t");
  const bool has_columns = (words.size() == 3 || words.size() == 4) && IsAllDigits(words[1]) &&
                           absl::StrContains(words[2], '@') && !absl::StrContains(line, '=') &&
                           (words.size() == 3 || !IsAllDigits(words[3]));
  return has_columns ? line.substr(0, words[2].data() - line.data()) : line;
}

absl::StatusOr<std::vector<HostEntry>> ParseEntries(absl::string_view line, bool spaces_separate) {
  if (!spaces_separate && IsAnsibleLine(line)) {
    return InvalidArgument("this is an Ansible inventory, whose groups Muster does not read; ",
                           "'ansible GROUP -i FILE --list-hosts | tail -n +2' writes a host file");
  }
  if (!spaces_separate) line = WithoutGridEngineColumns(line);
  std::vector<HostEntry> entries;
  for (const absl::string_view piece : SplitOutsideBrackets(line, ",")) {
    const size_t before = entries.size();
    const std::vector<std::string> words = EntryWords(piece);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      // LSF writes `a 4 b 2`.
      const bool between_counts =
          i > 0 && i + 1 < words.size() && IsAllDigits(words[i - 1]) && IsAllDigits(words[i + 1]);
      if (IsAllDigits(word) && entries.size() > before) {
        RETURN_IF_ERROR(SetEntrySlots(entries.back().slots, word));
      } else if (absl::StrContains(word, '=') && entries.size() > before) {
        RETURN_IF_ERROR(SetEntryField(entries.back(), word));
      } else if (absl::StrContains(word, '=') && word[0] != '-') {
        return InvalidArgument(Quoted(word), " must follow a host and a space, as in n1 slots=4");
      } else if (spaces_separate || entries.size() == before || between_counts) {
        ASSIGN_OR_RETURN(entries.emplace_back(), ParseHostWord(word));
      } else {
        return InvalidArgument(
            "unexpected ", Quoted(word), " after ", Quoted(entries.back().pattern),
            "; write one host on each line, like n1 or n1 slots=4, and start a comment with #");
      }
    }
  }
  return entries;
}

}  // namespace

absl::Status HostListSize::Add(const HostListSize& more) {
  entries += more.entries;
  bytes += more.bytes;
  return CheckHostListSize(static_cast<double>(entries), static_cast<double>(bytes));
}

absl::Status HostList::AddLine(absl::string_view line, bool spaces_separate) {
  ASSIGN_OR_RETURN(const std::vector<HostEntry> entries, ParseEntries(line, spaces_separate));
  for (const HostEntry& entry : entries) {
    const int64_t room = kMaxTasks - size_.entries;
    ASSIGN_OR_RETURN(std::vector<std::string> names, ExpandHostPattern(entry.pattern, room));
    const std::optional<int> slots = entry.slots ? entry.slots : entry.max_slots;
    for (std::string& name : names) {
      RETURN_IF_ERROR(CheckHostName(name));
      RETURN_IF_ERROR(
          size_.Add({1, std::ssize(name) + std::ssize(entry.user) + std::ssize(entry.gateways)}));
      // Open MPI's files keep a head node out of the job with slots=0.
      if (entry.excluded || slots == 0) {
        excluded_.push_back(std::move(name));
      } else {
        mentions_.push_back(
            {std::move(name), entry.user, entry.port, slots.value_or(0), entry.gateways});
      }
    }
  }
  return absl::OkStatus();
}

absl::Status HostList::Add(absl::string_view list) {
  const size_t before = mentions_.size();
  RETURN_IF_ERROR(AddLine(list, /*spaces_separate=*/true));
  if (mentions_.size() > before) return absl::OkStatus();
  return InvalidArgument(Quoted(list), " names no host to run on; write a list like n1,n2");
}

absl::Status HostList::AddFile(absl::string_view text, absl::string_view file_name) {
  if (absl::StrContains(text, '\0')) {
    return InvalidArgument(file_name, " is UTF-16 or not text; save it as UTF-8");
  }
  const size_t before = mentions_.size();
  // A byte order mark is in the middle where two files were joined.
  const std::string plain =
      absl::StrReplaceAll(text, {{"\xEF\xBB\xBF", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    const std::vector<absl::string_view> words = SplitOutsideBrackets(line, " \t");
    const absl::Status added =
        words.size() == 2 && words[0] == "#include"
            ? InvalidArgument("#include is not supported; repeat --hostfile for each file")
            : AddLine(line.substr(0, std::min(line.find('#'), line.find("//"))), false);
    ++number;
    if (!added.ok()) return Annotate(added, absl::StrCat(file_name, ":", number));
  }
  if (mentions_.size() > before) return absl::OkStatus();
  return InvalidArgument(file_name, " names no host to run on; write one on each line");
}

absl::Status HostList::Exclude(absl::string_view list) {
  HostList unwanted;
  RETURN_IF_ERROR(unwanted.AddLine(list, /*spaces_separate=*/true));
  RETURN_IF_ERROR(size_.Add(unwanted.size_));
  for (Host& host : unwanted.mentions_) excluded_.push_back(std::move(host.name));
  return absl::OkStatus();
}

std::vector<Host> HostList::Hosts() const {
  const absl::flat_hash_set<absl::string_view> excluded(excluded_.begin(), excluded_.end());
  absl::flat_hash_map<std::tuple<absl::string_view, absl::string_view, int, absl::string_view>,
                      size_t>
      places;
  std::vector<Host> hosts;
  bool each_mention_is_a_slot = false;
  for (const Host& mention : mentions_) {
    const auto [place, is_new] = places.try_emplace(
        {mention.name, mention.user, mention.port, mention.gateways}, hosts.size());
    if (is_new) {
      hosts.push_back(mention);
      continue;
    }
    int& slots = hosts[place->second].slots;
    each_mention_is_a_slot |= mention.slots == 0;
    slots = std::min(std::max(slots, 1) + std::max(mention.slots, 1), kMaxTasks);
  }
  std::erase_if(hosts, [&](const Host& host) { return excluded.contains(host.name); });
  for (Host& host : hosts) host.slots = std::max(host.slots, each_mention_is_a_slot ? 1 : 0);
  return hosts;
}

}  // namespace muster
