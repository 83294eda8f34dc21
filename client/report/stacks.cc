#include "client/report/stacks.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/table.h"
#include "proto/stacks.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using Group = v1::StackGroup;
using Members = std::vector<const v1::MainProcess*>;

constexpr size_t kMostSummaryLines = 20;
constexpr int kMostWholeStacks = 8;
constexpr int kMostProfileLines = 8;
constexpr int kMostUnreadLines = 8;

template <typename GroupOrProfile>
void AddMembers(const GroupOrProfile& group, Members& members) {
  for (const v1::MainProcess& member : group.members()) members.push_back(&member);
}

// Returns "worker:0-1,3".
std::string NameMembers(const Members& members, int omitted = 0) {
  constexpr int kMostRuns = 6;
  const std::string names = FormatTasks(TasksOf(members), kMostRuns);
  return omitted == 0 ? names : absl::StrCat(names, " (", AndMore(omitted, "task"), ")");
}

// Returns "train.py:65 in main: loss.backward()".
std::string DescribeSite(const v1::Site& site) {
  return OneLine(absl::StrCat(FileAndLine(site.frame()), " in ", site.frame().function(),
                              site.source().empty() ? "" : ": ", site.source()));
}

std::string DescribeKernelState(const v1::ThreadStack& thread) {
  const std::string call =
      thread.system_call().empty() ? "" : " in " + OneLine(thread.system_call()) + "()";
  switch (thread.state()) {
    case v1::ThreadStack::RUNNING:
      return "on a CPU";
    case v1::ThreadStack::SLEEPING:
      return "blocked" + call;
    case v1::ThreadStack::DISK_WAIT:
      return "waiting for a disk, mount or driver" + call;
    case v1::ThreadStack::STOPPED:
      return "stopped";
    case v1::ThreadStack::EXITED:
      return "exited";
    default:
      return "in an unknown state";
  }
}

// Returns "sleep, blocked in clock_nanosleep()", for a process that has no site.
std::string DescribeProgram(const v1::ProcessStack& process) {
  return OneLine(absl::StrCat(process.command(), ", ", DescribeKernelState(MainThread(process)),
                              process.error().empty() ? "" : ": ", process.error()));
}

std::string DescribeActivity(Group::Activity activity, double still_s) {
  const std::string still = HumanDuration(absl::Trunc(absl::Seconds(still_s), absl::Seconds(1)));
  switch (activity) {
    case Group::RUNNING:
      return "running";
    case Group::WAITING:
      return "waiting for " + still;
    case Group::STUCK:
      return "stuck for " + still;
    case Group::STOPPED:
      return "stopped";
    default:
      return "no Python stack";
  }
}

std::string DescribeRelative(absl::string_view relation, const Group::Relative& relative) {
  const v1::ProcessStack& process = relative.process();
  const std::string place = relative.has_site()
                                ? absl::StrCat(DescribeSite(relative.site()), ", ",
                                               DescribeKernelState(MainThread(process)))
                                : DescribeProgram(process);
  return absl::StrCat("  ", relation, " ", process.pid(),
                      relative.count() > 1 ? " " + AndMore(relative.count() - 1) : "", "  ", place,
                      "\n");
}

// The groups that share a line of the summary.
struct SummaryLine {
  const Group* first = nullptr;
  std::string place;
  Members members;
  int omitted_members = 0;
  double still_s = 0;
};

std::vector<SummaryLine> SummaryLines(const v1::Stacks& stacks) {
  std::vector<SummaryLine> lines;
  std::map<std::tuple<bool, int, std::string>, size_t> places;
  for (const Group& group : stacks.groups()) {
    std::string place =
        group.has_site() ? DescribeSite(group.site()) : DescribeProgram(group.process());
    const auto [entry, added] =
        places.try_emplace({group.suspect(), group.activity(), place}, lines.size());
    if (added) lines.push_back({.first = &group, .place = std::move(place)});
    SummaryLine& line = lines[entry->second];
    AddMembers(group, line.members);
    line.omitted_members += group.omitted_members();
    line.still_s = std::max(line.still_s, group.still_s());
  }
  std::ranges::stable_sort(lines, std::greater(), [](const SummaryLine& line) {
    return std::pair(line.first->suspect(), line.members.size());
  });
  return lines;
}

std::string FormatUnread(const v1::Stacks& stacks, const Style& style) {
  std::string text;
  for (int i = 0; i < std::min(stacks.unread_size(), kMostUnreadLines); ++i) {
    const v1::Stacks::Unread& unread = stacks.unread(i);
    const std::string line =
        absl::StrCat(unread.tasks(), " on ", unread.host(), "  not read: ", unread.reason());
    absl::StrAppend(&text, style.Paint(Tone::kWarning, OneLine(line)), "\n");
  }
  const int left_out = stacks.unread_size() - kMostUnreadLines;
  return left_out > 0
             ? absl::StrCat(text, AndMore(left_out, "host"), " with tasks that were not read\n")
             : text;
}

std::string FormatFrames(const google::protobuf::RepeatedPtrField<v1::Frame>& frames,
                         const Style& style) {
  std::string text;
  for (const v1::Frame& frame : frames) {
    std::string line = frame.function();
    if (frame.kind() == v1::Frame::NATIVE) {
      absl::StrAppend(&line, " (", FileAndLine(frame), ")");
    } else if (frame.kind() != v1::Frame::OMITTED) {
      line = absl::StrCat(frame.file(), ":", frame.line(), " in ", frame.function());
    }
    const Tone tone = frame.kind() == v1::Frame::USER ? Tone::kStrong : Tone::kFaint;
    absl::StrAppend(&text, "      ", style.Paint(tone, OneLine(line)), "\n");
  }
  return text;
}

// Threads that are alike are shown once, with their number.
std::string FormatThreads(const v1::ProcessStack& process, const Style& style) {
  struct Alike {
    const v1::ThreadStack* first;
    std::string frames;
    int count = 0;
  };
  std::vector<Alike> kinds;
  int without_frames = 0;
  for (const v1::ThreadStack& thread : process.threads()) {
    std::string frames =
        FormatFrames(thread.native_frames(), style) + FormatFrames(thread.frames(), style);
    if (!thread.error().empty()) {
      absl::StrAppend(&frames, "      (", OneLine(thread.error()), ")\n");
    }
    if (frames.empty() && !thread.main()) {
      ++without_frames;
      continue;
    }
    const auto same = std::ranges::find(kinds, frames, &Alike::frames);
    Alike& kind = same == kinds.end() || same->first->main()
                      ? kinds.emplace_back(Alike{&thread, frames})
                      : *same;
    ++kind.count;
  }
  std::string text;
  for (const auto& [thread, frames, count] : kinds) {
    const std::string name =
        thread->main() ? "main thread"
                       : absl::StrCat("thread ", thread->id(), " (", OneLine(thread->name()), ")");
    absl::StrAppend(&text, "    ", name, count > 1 ? " " + AndMore(count - 1) : "", ", ",
                    DescribeKernelState(*thread), thread->holds_gil() ? ", holds the GIL" : "",
                    "\n", frames);
  }
  if (without_frames > 0) {
    absl::StrAppend(&text, "    ", AndMore(without_frames, "thread"), " without Python frames\n");
  }
  return text;
}

std::string FormatWholeGroup(const Group& group, const Style& style) {
  Members members;
  AddMembers(group, members);
  const v1::ProcessStack& process = group.process();
  const v1::MainProcess& first = group.members(0);
  std::string text = absl::StrCat("\n", style.Paint(Tone::kStrong, NameMembers(members)), "\n  ",
                                  OneLine(process.command()), " ", process.pid());
  if (members.size() > 1) absl::StrAppend(&text, " of ", OneLine(first.task()));
  absl::StrAppend(&text, " on ", OneLine(first.host()));
  if (!process.python_version().empty()) {
    absl::StrAppend(&text, ", Python ", OneLine(process.python_version()));
  }
  if (!process.uncaught_exception().empty()) {
    absl::StrAppend(&text, ", exiting after an uncaught ", OneLine(process.uncaught_exception()));
  }
  absl::StrAppend(&text, "\n", FormatThreads(process, style));
  for (const auto& [relation, relatives] :
       {std::pair("child", &group.children()), std::pair("wrapper", &group.wrappers())}) {
    for (const Group::Relative& relative : *relatives) {
      text += DescribeRelative(relation, relative);
      const v1::ThreadStack& main = MainThread(relative.process());
      if (!main.frames().empty() || !main.native_frames().empty()) {
        text += FormatThreads(relative.process(), style);
      }
    }
  }
  return text;
}

std::string FormatProfile(const v1::Profile& profile, const Style& style) {
  Members members;
  AddMembers(profile, members);
  const auto percent = [&](int64_t samples) {
    return 100.0 * samples / std::max<int64_t>(profile.samples(), 1);
  };
  int64_t waiting = 0;
  std::string lines;
  for (int i = 0; i < profile.entries_size(); ++i) {
    const v1::Profile::Entry& entry = profile.entries(i);
    if (entry.waiting()) waiting += entry.samples();
    if (i >= kMostProfileLines || percent(entry.samples()) < 1) continue;
    absl::StrAppendFormat(&lines, "  %3.0f%%  %s%s\n", percent(entry.samples()),
                          DescribeSite(entry.site()),
                          entry.waiting() ? style.Paint(Tone::kFaint, "  (waiting)") : "");
  }
  return absl::StrFormat("%s  waiting for %.0f%% of the time\n%s",
                         style.Paint(Tone::kStrong, NameMembers(members)), percent(waiting), lines);
}

}  // namespace

std::string FormatStackSummary(const v1::Stacks& stacks, const Style& style) {
  std::vector<SummaryLine> lines = SummaryLines(stacks);
  const size_t left_out = lines.size() - std::min(lines.size(), kMostSummaryLines);
  lines.resize(lines.size() - left_out);
  std::vector<std::pair<std::string, std::string>> columns;
  size_t names_width = 0;
  size_t activity_width = 0;
  for (const SummaryLine& line : lines) {
    const auto& [names, activity] =
        columns.emplace_back(NameMembers(line.members, line.omitted_members),
                             DescribeActivity(line.first->activity(), line.still_s));
    names_width = std::max(names_width, names.size());
    activity_width = std::max(activity_width, activity.size());
  }
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Group& group = *lines[i].first;
    absl::StrAppendFormat(&text, "%-*s  %-*s  %s", names_width, columns[i].first, activity_width,
                          columns[i].second, lines[i].place);
    if (group.suspect()) {
      const bool one = TasksOf(lines[i].members).size() == 1;
      text += style.Paint(
          Tone::kBad, absl::StrCat("  <- the others wait for ", one ? "this task" : "these tasks"));
    }
    text += "\n";
    for (const Group::Relative& child : group.children()) {
      if (child.has_site() && group.activity() != Group::RUNNING) {
        text += DescribeRelative("child", child);
      }
    }
  }
  if (left_out > 0) absl::StrAppend(&text, AndMore(left_out, "place"), "\n");
  return text + FormatUnread(stacks, style);
}

std::string FormatStacks(const v1::Stacks& stacks, const Style& style) {
  std::string text;
  if (!stacks.profiles().empty()) {
    for (const v1::Profile& profile : stacks.profiles()) {
      absl::StrAppend(&text, text.empty() ? "" : "\n", FormatProfile(profile, style));
    }
    return text + FormatUnread(stacks, style);
  }
  text = FormatStackSummary(stacks, style);
  for (int i = 0; i < std::min(stacks.groups_size(), kMostWholeStacks); ++i) {
    if (!stacks.groups(i).members().empty()) text += FormatWholeGroup(stacks.groups(i), style);
  }
  if (const int left_out = stacks.groups_size() - kMostWholeStacks; left_out > 0) {
    absl::StrAppend(&text, "\n", AndMore(left_out, "stack"),
                    "; --task picks tasks, and --json has them all\n");
  }
  return text;
}

}  // namespace muster
