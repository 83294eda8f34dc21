#include "deploy/code/scripts/script_check.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "proto/policy.h"

namespace muster {
namespace {

// How long a decision waits for the next host: for a spare, which the job does not wait for, or to
// say which hosts have which version.
constexpr absl::Duration kNextHostTimeout = absl::Seconds(1);
// The hosts of an attempt start within this of each other.
constexpr absl::Duration kChangesInterval = absl::Milliseconds(200);
constexpr size_t kMostHostsNamed = 4;

}  // namespace

ScriptCheck::ScriptCheck(EventLoop& loop, const Plan& plan, const CodeHooks& hooks)
    : loop_(loop),
      plan_(plan),
      hooks_(hooks),
      gathering_ends_(MonotonicNow() +
                      absl::Seconds(WithDefaults(plan.policy()).register_timeout_s())) {
  for (int rank = 0; rank < std::ssize(plan.hosts); ++rank) {
    awaited_.insert(rank);
    if (!plan.hosts[rank].spare) ++unsettled_active_hosts_;
  }
}

bool ScriptCheck::JobMayHaveStarted() const {
  return unsettled_active_hosts_ == 0 || MonotonicNow() >= gathering_ends_;
}

void ScriptCheck::OnScripts(int node_rank, const Scripts& scripts) {
  if (scripts.attempt() > 0) {
    OnChangedScripts(node_rank, scripts);
    return;
  }
  const bool is_first_report = awaited_.erase(node_rank) > 0;
  if (compares() && (!is_first_report || JobMayHaveStarted())) {
    OnLateHost(node_rank, scripts);
    return;
  }
  for (const Scripts::Script& script : scripts.scripts()) {
    scripts_[script.path()][script.content_hash()].insert(node_rank);
  }
  if (compares()) {
    held_.insert(node_rank);
    timer_ = loop_.After(kNextHostTimeout, [this] { Decide(); });
    Decide();
  }
  CompareWithOwn();
}

void ScriptCheck::OnHostFailed(int node_rank) {
  if (awaited_.erase(node_rank) + held_.erase(node_rank) == 0) return;
  if (!plan_.hosts[node_rank].spare) --unsettled_active_hosts_;
  if (!held_.empty()) Decide();
}

void ScriptCheck::Decide() {
  if (refused_) return;
  const auto mixed =
      std::ranges::find_if(scripts_, [](auto& one) { return one.second.size() > 1; });
  // The spares have the highest ranks.
  const bool wants_more =
      !awaited_.empty() && (mixed != scripts_.end() || plan_.hosts[*awaited_.rbegin()].spare);
  if (wants_more && timer_.active()) return;
  if (mixed == scripts_.end()) {
    for (const int rank : held_) {
      if (!plan_.hosts[rank].spare) --unsettled_active_hosts_;
      Accept(rank);
    }
    held_.clear();
    return;
  }
  std::vector<std::set<int>> groups;
  groups.reserve(mixed->second.size());
  for (const auto& [hash, ranks] : mixed->second) groups.push_back(ranks);
  std::ranges::sort(groups);
  std::vector<std::string> versions;
  versions.reserve(groups.size());
  for (const std::set<int>& ranks : groups) {
    versions.push_back(
        absl::StrCat(versions.empty() ? "one version on " : "another on ", HostNames(ranks)));
  }
  refused_ = true;
  hooks_.on_refusal(absl::StrCat(Quoted(mixed->first), " differs between the hosts (",
                                 ListSome(versions, kMostHostsNamed, 0, "; "), "); ", Advice()));
}

void ScriptCheck::OnLateHost(int node_rank, const Scripts& scripts) {
  for (const Scripts::Script& script : scripts.scripts()) {
    Versions& versions = scripts_[script.path()];
    if (versions.empty()) versions[script.content_hash()].insert(node_rank);
    if (versions.contains(script.content_hash())) continue;
    CodeMessage message;
    message.set_cancel(
        absl::StrCat("its ", Quoted(script.path()), " differs from the job's; ", Advice()));
    hooks_.send(node_rank, std::move(message));
    return;
  }
  Accept(node_rank);
}

void ScriptCheck::Accept(int node_rank) const {
  VLOG(1) << plan_.hosts[node_rank].name << ": its scripts are accepted";
  CodeMessage message;
  message.set_scripts_accepted(true);
  hooks_.send(node_rank, std::move(message));
}

void ScriptCheck::OnOwnScripts(Scripts scripts) {
  own_ = std::move(scripts);
  CompareWithOwn();
}

void ScriptCheck::CompareWithOwn() {
  if (refused_ || !awaited_.empty()) return;
  for (const Scripts::Script& script : own_.scripts()) {
    const auto found = scripts_.find(script.path());
    if (found == scripts_.end() || found->second.contains(script.content_hash())) continue;
    hooks_.on_note(
        absl::StrCat("the hosts run their own ", Quoted(script.path()),
                     ", which differs from the launcher's; add --sync to run the launcher's"));
    break;
  }
  own_.Clear();
}

void ScriptCheck::OnChangedScripts(int node_rank, const Scripts& scripts) {
  for (const Scripts::Script& script : scripts.scripts()) {
    changes_[{scripts.attempt(), script.path()}].insert(node_rank);
    // A host that comes back may have this version too.
    scripts_[script.path()][script.content_hash()].insert(node_rank);
  }
  if (!changes_timer_.active()) {
    changes_timer_ = loop_.After(kChangesInterval, [this] { NoteChanges(); });
  }
}

void ScriptCheck::NoteChanges() {
  for (const auto& [change, ranks] : changes_) {
    hooks_.on_note(absl::StrCat(
        Quoted(change.second), " has changed on ", HostNames(ranks),
        " since the launch, so attempt ", change.first, " runs other code there",
        plan_.launch.sync ? "" : "; with --sync, every attempt runs the code of the launch"));
  }
  changes_.clear();
}

std::string ScriptCheck::HostNames(const std::set<int>& node_ranks) const {
  std::vector<std::string> names;
  names.reserve(node_ranks.size());
  for (const int rank : node_ranks) names.push_back(plan_.hosts[rank].name);
  return ListSome(names, kMostHostsNamed);
}

std::string ScriptCheck::Advice() const {
  return absl::StrCat(plan_.launch.sync ? "move it where --sync does not ignore it"
                                        : "add --sync to run this directory's code on all of them",
                      ", or add --allow-mixed-code to let each run its own");
}

}  // namespace muster
