#include "deploy/code/launcher_code.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/random_id.h"
#include "deploy/code/scripts/find_scripts.h"
#include "deploy/code/tree/job_tree.h"
#include "proto/policy.h"

namespace muster {
namespace {

constexpr absl::Duration kLauncherSweepTimeout = absl::Seconds(5);

}  // namespace

LauncherCode::LauncherCode(EventLoop& loop, const Plan& plan, CodeHooks hooks)
    : loop_(loop),
      plan_(plan),
      hooks_(std::move(hooks)),
      peer_key_(RandomId()),
      scripts_(loop, plan, hooks_),
      sender_(loop, plan, hooks_) {}

CodePlan LauncherCode::PlanFor(int node_rank) const {
  CodePlan code = plan_.code;
  if (!plan_.hosts[node_rank].local) code.clear_block_directory();
  if (code.has_snapshot() && plan_.hosts.size() > 1) code.set_peer_key(peer_key_);
  code.set_compare_scripts(scripts_.compares());
  const bool has_spares = plan_.hosts.back().spare;
  code.set_watch_scripts(MayRestart(plan_.shape(), plan_.policy(), has_spares));
  return code;
}

void LauncherCode::Start() {
  if (plan_.hosts.empty() || plan_.launch.sync || plan_.launch.allow_mixed_code ||
      std::ranges::any_of(plan_.hosts, &PlannedHost::local)) {
    return;
  }
  files_.Post([this] {
    loop_.Post([this, own = FindScripts(plan_.common)] { scripts_.OnOwnScripts(own); });
  });
}

void LauncherCode::OnMessage(int node_rank, const CodeMessage& message) {
  if (message.has_scripts()) scripts_.OnScripts(node_rank, message.scripts());
  if (message.has_note()) {
    hooks_.on_note(absl::StrCat(plan_.hosts[node_rank].name, ": ", message.note()));
  }
  sender_.OnMessage(node_rank, message);
}

void LauncherCode::OnHostFailed(int node_rank) {
  scripts_.OnHostFailed(node_rank);
  sender_.OnHostFailed(node_rank);
}

void LauncherCode::Cancel() const {
  CodeMessage message;
  message.set_cancel("the job has ended");
  for (int rank = 0; rank < std::ssize(plan_.hosts); ++rank) hooks_.send(rank, message);
}

void LauncherCode::Finish() {
  scripts_.Finish();
  if (!plan_.code.has_snapshot()) return;
  files_.Post([this] {
    SweepAbandonedTrees(plan_.code.directory(), [this](const std::string& text) {
      loop_.Post([this, text] { hooks_.on_note(text); });
    });
    loop_.Post([this] { swept_ = true; });
  });
  loop_.RunUntil([this] { return swept_; }, kLauncherSweepTimeout);
}

}  // namespace muster
