#include "base/process_ids.h"

#include <dirent.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"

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

std::string ReadProcFile(pid_t pid, absl::string_view name) {
  // The file is missing once the process or the thread has ended.
  return ReadFile(absl::StrCat("/proc/", pid, "/", name)).value_or("");
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const pid_t thread : ThreadsOf(parent)) {
    const std::string text = ReadProcFile(parent, absl::StrCat("task/", thread, "/children"));
    for (const absl::string_view word : absl::StrSplit(text, ' ')) {
      if (pid_t child = 0; absl::SimpleAtoi(word, &child)) children.push_back(child);
    }
  }
  return children;
}

template <typename ListChildren>
std::vector<pid_t> WalkTree(pid_t root, size_t most, ListChildren children_of) {
  std::vector<pid_t> tree = {root};
  // A process whose parent ends during the walk can be listed under two parents.
  std::set<pid_t> seen = {root};
  for (size_t i = 0; i < tree.size(); ++i) {
    for (const pid_t child : children_of(tree[i])) {
      if (tree.size() <= most && seen.insert(child).second) tree.push_back(child);
    }
  }
  tree.erase(tree.begin());
  return tree;
}

}  // namespace

std::optional<StatLine> StatLine::Parse(absl::string_view text) {
  // The name is in parentheses, and may hold anything.
  const size_t open = text.find('(');
  const size_t close = text.rfind(") ");
  if (close == absl::string_view::npos || open > close) return std::nullopt;
  StatLine line;
  line.name = text.substr(open + 1, close - open - 1);
  line.fields = absl::StrSplit(text.substr(close + 2), ' ');
  if (line.fields[0].empty() || !absl::SimpleAtoi(text.substr(0, open), &line.pid)) {
    return std::nullopt;
  }
  line.state = line.fields[0][0];
  return line;
}

uint64_t StatLine::Field(size_t number) const {
  constexpr size_t kNumberOfState = 3;
  const size_t place = number - kNumberOfState;
  uint64_t value = 0;
  return place < fields.size() && absl::SimpleAtoi(fields[place], &value) ? value : 0;
}

std::vector<pid_t> AllProcessIds() { return NumberedEntries("/proc"); }

std::vector<pid_t> ThreadsOf(pid_t pid) {
  return NumberedEntries(absl::StrCat("/proc/", pid, "/task"));
}

std::vector<pid_t> DescendantIds(pid_t root, size_t most) {
  if (access("/proc/thread-self/children", F_OK) != 0) return DescendantIdsByScan(root, most);
  return WalkTree(root, most, ChildrenOf);
}

std::vector<pid_t> DescendantIdsByScan(pid_t root, size_t most) {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t pid : AllProcessIds()) {
    const std::string text = ReadProcFile(pid, "stat");
    if (const auto stat = StatLine::Parse(text)) children[stat->parent()].push_back(pid);
  }
  return WalkTree(root, most, [&](pid_t parent) { return children[parent]; });
}

}  // namespace muster
