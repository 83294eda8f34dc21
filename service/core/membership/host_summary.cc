#include "service/core/membership/host_summary.h"

#include <set>
#include <tuple>

#include "base/text.h"
#include "proto/node_list.h"

namespace muster {

std::string SummarizeHosts(const std::vector<absl::string_view>& names) {
  constexpr size_t kLongestList = 256;
  // Each entry has the part before the last digits, the length and the name, so n9 precedes n10.
  std::set<std::tuple<absl::string_view, size_t, absl::string_view>> hosts;
  for (const absl::string_view name : names) {
    if (name.empty()) continue;
    hosts.emplace(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
  }
  std::vector<std::string> sorted;
  sorted.reserve(hosts.size());
  for (const auto& [stem, length, name] : hosts) sorted.emplace_back(name);
  const std::string list = FormatNodeList(sorted);
  return Printable(list.substr(0, kLongestList)) + (list.size() > kLongestList ? "..." : "");
}

}  // namespace muster
