#include "client/keeper/process_tree.h"

#include <dirent.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/text.h"
#include "client/keeper/kernel_files.h"
#include "client/keeper/traced_calls.h"

namespace muster {
namespace {

std::vector<pid_t> NumberedEntries(const std::string& directory) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (pid_t number = 0; absl::SimpleAtoi(entry->d_name, &number)) numbers.push_back(number);
  }
  return numbers;
}

std::optional<Process> ReadProcess(pid_t pid) {
  return ParseProcess(ReadKernelFile(absl::StrCat("/proc/", pid, "/stat")));
}

void AppendChildren(pid_t parent, std::vector<Process>& processes) {
  for (const pid_t thread : ThreadsOf(parent)) {
    const std::string children =
        ReadKernelFile(absl::StrCat("/proc/", parent, "/task/", thread, "/children"));
    for (const absl::string_view word : absl::StrSplit(children, ' ')) {
      pid_t pid = 0;
      if (!absl::SimpleAtoi(word, &pid)) continue;
      if (std::optional<Process> child = ReadProcess(pid)) processes.push_back(*std::move(child));
    }
  }
}

template <typename Append>
std::vector<Process> WalkTree(pid_t root, Append append_children) {
  std::vector<Process> tree;
  append_children(root, tree);
  for (size_t i = 0; i < tree.size(); ++i) append_children(tree[i].pid, tree);
  return tree;
}

}  // namespace

std::optional<Process> ParseProcess(absl::string_view stat) {
  // The name is in parentheses, and may hold anything.
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(") ");
  if (close == absl::string_view::npos || open > close) return std::nullopt;
  const std::vector<absl::string_view> fields = absl::StrSplit(stat.substr(close + 2), ' ');
  // Numbered as in proc(5).
  constexpr size_t kState = 3, kParent = 4, kGroup = 5, kSession = 6, kFirstTime = 14;
  constexpr size_t kResident = 24, kIgnored = 33;
  Process process;
  if (fields.size() <= kIgnored - kState || fields[0].empty() ||
      !absl::SimpleAtoi(stat.substr(0, open), &process.pid)) {
    return std::nullopt;
  }
  const auto field = [&](size_t number) {
    int64_t value = 0;
    return absl::SimpleAtoi(fields[number - kState], &value) ? value : 0;
  };
  process.name = std::string(stat.substr(open + 1, close - open - 1));
  process.state = fields[0][0];
  process.parent = static_cast<pid_t>(field(kParent));
  process.group = static_cast<pid_t>(field(kGroup));
  process.session = static_cast<pid_t>(field(kSession));
  for (size_t i = kFirstTime; i < kFirstTime + 4; ++i) {
    process.cpu_time += absl::Seconds(field(i)) / sysconf(_SC_CLK_TCK);
  }
  process.resident_bytes = field(kResident) * getpagesize();
  process.ignored_signals = field(kIgnored);
  return process;
}

std::vector<pid_t> ThreadsOf(pid_t pid) {
  return NumberedEntries(absl::StrCat("/proc/", pid, "/task"));
}

std::vector<Process> Descendants(pid_t root) {
  if (access("/proc/thread-self/children", F_OK) != 0) return DescendantsByScan(root);
  return WalkTree(root, AppendChildren);
}

std::vector<Process> DescendantsByScan(pid_t root) {
  std::map<pid_t, std::vector<Process>> children;
  for (const pid_t pid : NumberedEntries("/proc")) {
    if (std::optional<Process> process = ReadProcess(pid)) {
      children[process->parent].push_back(*process);
    }
  }
  return WalkTree(root, [&](pid_t parent, std::vector<Process>& tree) {
    if (auto found = children.extract(parent)) {
      tree.insert(tree.end(), found.mapped().begin(), found.mapped().end());
    }
  });
}

void KillProcesses(const std::vector<Process>& processes, absl::string_view why) {
  pid_t last_group = 0;
  for (const Process& process : processes) {
    if (process.group > 1 && process.group != last_group && process.group != getpgrp()) {
      last_group = process.group;
      SendSignal(-process.group, SIGKILL, why);
    }
    SendSignal(process.pid, SIGKILL, why);
  }
}

std::string DescribeSurvivors(const std::vector<Process>& processes) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const Process& process : processes) {
    names.push_back(absl::StrCat("pid ", process.pid, " (", Printable(process.name), ", state ",
                                 absl::string_view(&process.state, 1), ")"));
  }
  return absl::StrCat(ListSome(names, kMostNamed), " outlived SIGKILL");
}

int64_t ProportionalMemory(const std::vector<Process>& processes) {
  int64_t total = 0;
  for (const Process& process : processes) {
    const std::optional<int64_t> kib =
        FindCounter(ReadKernelFile(absl::StrCat("/proc/", process.pid, "/smaps_rollup")), "Pss:");
    if (kib) {
      total += *kib * 1024;
    } else if (const std::optional<Process> still_alive = ReadProcess(process.pid)) {
      total += still_alive->resident_bytes;
    }
  }
  return total;
}

}  // namespace muster
