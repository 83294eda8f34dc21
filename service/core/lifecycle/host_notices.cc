#include "service/core/lifecycle/host_notices.h"

#include "base/text.h"
#include "service/core/membership/place_members.h"

namespace muster {
namespace {

constexpr size_t kMostHostsInNotice = 4;

// Returns nothing if the user has been told already, or if there is nothing wrong with the host.
std::string WhyLeftOut(const Member& member, bool first_attempt) {
  if (member.record.leaving()) return "";
  if (member.lost()) return first_attempt ? member.record.error() : "";
  if (member.record.state() == record::Member::EXPECTED && !member.record.spare()) {
    return "its agent has not registered in time";
  }
  return member.fault();
}

}  // namespace

std::vector<std::string> DescribeHostChanges(const Roster& roster, const JobPlacement& previous,
                                             const Attempt& attempt) {
  std::vector<bool> was_meant(roster.members().size());
  for (const Member* member : HostsOf(previous, roster)) was_meant[member->number()] = true;
  std::vector<std::string> newcomers;
  std::vector<std::string> faulty;
  std::string first_fault;
  Members left_out;
  for (const Member& member : roster.members()) {
    const bool meant = previous.empty() ? !member.record.spare() : was_meant[member.number()];
    if (attempt.TasksOn(member).empty()) {
      if (meant || (previous.empty() && member.lost())) left_out.push_back(&member);
      continue;
    }
    if (!meant) newcomers.push_back(member.name());
    if (member.fault().empty()) continue;
    if (faulty.empty()) first_fault = member.fault();
    faulty.push_back(member.fault() == first_fault
                         ? member.name()
                         : absl::StrCat(member.name(), " (where ", member.fault(), ")"));
  }

  std::vector<std::string> notices;
  for (const Member* member : left_out) {
    const std::string why = WhyLeftOut(*member, previous.empty());
    if (why.empty()) continue;
    notices.push_back(member->lost() || newcomers.empty()
                          ? absl::StrCat("going on without ", member->name(), ": ", why)
                          : absl::StrCat("replacing ", member->name(), " with ",
                                         ListSome(newcomers, kMostHostsInNotice), ": ", why));
  }
  if (!faulty.empty()) {
    notices.push_back(absl::StrCat("going on although ", first_fault, " on ",
                                   ListSome(faulty, kMostHostsInNotice),
                                   ", since no other hosts would do better"));
  }
  return notices;
}

}  // namespace muster
