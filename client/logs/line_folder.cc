#include "client/logs/line_folder.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "proto/limits.h"
#include "proto/node_list.h"
#include "proto/tasks.h"

namespace muster {
namespace {

constexpr int64_t kMostFoldedBytes = 32 * kMiB;
// These are rough costs in memory, beyond the text.
constexpr int64_t kBytesOfAGroup = 256;
constexpr int64_t kBytesOfAMember = 12;

}  // namespace

int LineFolder::NumberOf(const v1::TaskId& task) {
  const auto [entry, first] =
      numbers_.try_emplace({task.role(), task.index()}, static_cast<int>(tasks_.size()));
  if (first) tasks_.push_back({task});
  return entry->second;
}

void LineFolder::Add(const v1::LogChunk& label, absl::string_view text, absl::Time now) {
  const int task = NumberOf(label.task());
  if (names_hosts_) tasks_[task].host = label.host();
  std::string key = absl::StrCat(label.stream(), text);
  std::vector<int64_t>& ids = by_key_[key];
  auto place = std::partition_point(ids.begin(), ids.end(), [&](int64_t id) {
    return id < first_id_ || At(id).visited ||
           std::binary_search(At(id).tasks.begin(), At(id).tasks.end(), task);
  });
  if (place == ids.end()) {
    place = ids.insert(place, first_id_ + std::ssize(groups_));
    bytes_ += 2 * std::ssize(key) + kBytesOfAGroup;
    groups_.push_back({.key = std::move(key), .time = label.time(), .added = now});
  }
  Group& group = At(*place);
  group.tasks.insert(std::lower_bound(group.tasks.begin(), group.tasks.end(), task), task);
  bytes_ += kBytesOfAMember;
  const int64_t previous = std::exchange(tasks_[task].last_group, *place);
  if (group.after.empty() || group.after.back() != previous) group.after.push_back(previous);
}

void LineFolder::Release(absl::Time before, absl::FunctionRef<void(const Line&)> show) {
  for (; !groups_.empty(); groups_.pop_front(), ++first_id_) {
    const Group& oldest = groups_.front();
    if (!oldest.visited && oldest.added > before && bytes_ <= kMostFoldedBytes) return;
    // The walk is depth first, so that each line comes after its tasks' previous ones.
    std::vector<std::pair<int64_t, bool>> stack = {{first_id_, false}};
    while (!stack.empty()) {
      const auto [id, ready] = stack.back();
      stack.pop_back();
      if (ready) Show(id, show);
      if (id < first_id_ || At(id).visited) continue;
      At(id).visited = true;
      stack.emplace_back(id, true);
      for (auto earlier = At(id).after.rbegin(); earlier != At(id).after.rend(); ++earlier) {
        stack.emplace_back(*earlier, false);
      }
    }
    bytes_ -= 2 * std::ssize(oldest.key) + kBytesOfAGroup;
    bytes_ -= kBytesOfAMember * std::ssize(oldest.tasks);
    // Ids are removed in bulk, or a line that is printed for ever would be quadratic.
    const auto entry = by_key_.find(oldest.key);
    std::vector<int64_t>& ids = entry->second;
    const auto kept = std::upper_bound(ids.begin(), ids.end(), first_id_);
    if (kept - ids.begin() >= ids.end() - kept) ids.erase(ids.begin(), kept);
    if (ids.empty()) by_key_.erase(entry);
  }
}

// The hosts come in the order of their tasks, which is the user's.
std::string LineFolder::HostsOf(const Group& group) const {
  std::vector<int> order(group.tasks.begin(), group.tasks.end());
  std::ranges::sort(order, {}, [&](int task) {
    return std::pair<absl::string_view, int>(tasks_[task].id.role(), tasks_[task].id.index());
  });
  std::vector<std::string> hosts;
  absl::flat_hash_set<absl::string_view> seen;
  for (const int task : order) {
    if (seen.insert(tasks_[task].host).second) hosts.push_back(tasks_[task].host);
  }
  return FormatNodeList(hosts);
}

void LineFolder::Show(int64_t id, absl::FunctionRef<void(const Line&)> show) {
  const Group& group = At(id);
  std::vector<v1::TaskId> tasks;
  tasks.reserve(group.tasks.size());
  for (const int task : group.tasks) tasks.push_back(tasks_[task].id);
  show({.tasks = FormatTasks(tasks),
        .hosts = names_hosts_ ? HostsOf(group) : "",
        .stream = static_cast<v1::LogChunk::Stream>(group.key[0] - '0'),
        .time = group.time,
        .text = absl::string_view(group.key).substr(1)});
}

}  // namespace muster
