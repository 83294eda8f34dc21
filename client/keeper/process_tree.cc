#include "client/keeper/process_tree.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/keeper/kernel_files.h"
#include "client/keeper/traced_calls.h"

namespace muster {

std::optional<Process> ParseProcess(absl::string_view stat) {
  const std::optional<StatLine> line = StatLine::Parse(stat);
  if (!line) return std::nullopt;
  constexpr size_t kGroup = 5, kSession = 6, kFirstTime = 14, kResident = 24, kIgnored = 33;
  Process process;
  process.pid = line->pid;
  process.name = std::string(line->name);
  process.state = line->state;
  process.parent = line->parent();
  process.group = static_cast<pid_t>(line->Field(kGroup));
  process.session = static_cast<pid_t>(line->Field(kSession));
  for (size_t i = kFirstTime; i < kFirstTime + 4; ++i) {
    process.cpu_time += absl::Seconds(line->Field(i)) / sysconf(_SC_CLK_TCK);
  }
  process.resident_bytes = static_cast<int64_t>(line->Field(kResident)) * getpagesize();
  process.ignored_signals = line->Field(kIgnored);
  return process;
}

std::optional<Process> ReadProcess(pid_t pid) {
  return ParseProcess(ReadKernelFile(absl::StrCat("/proc/", pid, "/stat")));
}

std::vector<Process> Descendants(pid_t root) {
  std::vector<Process> tree;
  for (const pid_t pid : DescendantIds(root)) {
    if (std::optional<Process> process = ReadProcess(pid)) tree.push_back(*std::move(process));
  }
  return tree;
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
  names.reserve(processes.size());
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
