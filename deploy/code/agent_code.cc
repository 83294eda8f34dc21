#include "deploy/code/agent_code.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "deploy/code/scripts/find_scripts.h"
#include "deploy/code/transfer/block_fetcher.h"
#include "proto/limits.h"

namespace muster {
namespace {

// After this the agent goes on, and it is the task's start that reports a hung directory.
constexpr absl::Duration kReadScriptsTimeout = absl::Seconds(3);
constexpr absl::Duration kDirectoryProbeInterval = absl::Milliseconds(100);
constexpr absl::Duration kLastReportTimeout = absl::Milliseconds(500);
// A cache holds this much, or else as much as the present snapshot has before compression.
constexpr int64_t kBlockCacheBytes = 256 * kMiB;

}  // namespace

AgentCode::AgentCode(AgentPlan plan, CodePlan code, std::function<void(CodeMessage)> send)
    : plan_(std::move(plan)),
      code_(std::move(code)),
      launcher_(std::move(send)),
      server_(BlockDirectory(BlockCachePath(code_.directory())), code_.peer_key()) {}

void AgentCode::OnMessage(CodeMessage message) {
  if (message.has_stop_serving() || message.has_cancel()) server_.Stop();
  launcher_.Deliver(std::move(message));
}

absl::Status AgentCode::Prepare(const std::string& own_host) {
  if (plan_.policy().dry_run()) return absl::OkStatus();
  if (code_.has_snapshot()) {
    thread_.Post([this, own_host] { launcher_.FinishWork(EnterTree(own_host)); });
    absl::Status entered = AwaitFiles(code_.directory(), absl::InfiniteDuration());
    if (absl::IsCancelled(entered)) return entered;
    RETURN_IF_ERROR(
        Annotate(entered, "cannot put the snapshot into " + Printable(code_.directory())));
  }
  prepared_ = true;
  CodeMessage message;
  ASSIGN_OR_RETURN(*message.mutable_scripts(), ReadScripts());
  const bool must_wait = code_.compare_scripts() && !message.scripts().scripts().empty();
  launcher_.Send(std::move(message));
  return must_wait ? launcher_.Await(CodeMessage::kScriptsAccepted).status() : absl::OkStatus();
}

absl::Status AgentCode::AwaitFiles(const std::string& directory, absl::Duration timeout) {
  const absl::Time deadline = MonotonicNow() + timeout;
  FileSystemProbe probe(directory);
  for (bool told = false;;) {
    absl::Status status = launcher_.AwaitWork(kDirectoryProbeInterval);
    // A timeout that the work itself has met comes with a message.
    const bool under_way = absl::IsDeadlineExceeded(status) && status.message().empty();
    if (!under_way || MonotonicNow() >= deadline) return status;
    const absl::Duration silence = probe.Poll();
    if (told || silence < kHungAfter) continue;
    told = true;
    Note(DescribeHang(directory, silence));
  }
}

absl::StatusOr<Scripts> AgentCode::ReadScripts() {
  thread_.Post([this] {
    // A job without --sync must find the checkpoint of a killed job that had it.
    if (!code_.has_snapshot() && !plan_.programs().empty()) {
      SweepAbandonedTrees(plan_.programs(0).cwd(), std::bind_front(&AgentCode::Note, this));
    }
    scripts_ = FindScripts(plan_);
    launcher_.FinishWork(absl::OkStatus());
  });
  const std::string cwd = plan_.programs().empty() ? "" : plan_.programs(0).cwd();
  const absl::Status read = AwaitFiles(cwd.empty() ? "." : cwd, kReadScriptsTimeout);
  if (read.ok()) return scripts_;
  if (!absl::IsDeadlineExceeded(read)) return read;
  if (code_.compare_scripts()) {
    Note(absl::StrCat("the scripts could not be read within ", HumanDuration(kReadScriptsTimeout),
                      ", so they are not compared"));
  }
  return Scripts();
}

absl::Status AgentCode::EnterTree(const std::string& own_host) {
  const OutputNote note = std::bind_front(&AgentCode::Note, this);
  SweepAbandonedTrees(code_.directory(), note);
  ASSIGN_OR_RETURN(JobTree tree, JobTree::Open(code_.directory(), plan_.job(), note));
  absl::Status built = tree.built() ? absl::OkStatus() : BuildTree(tree, own_host);
  if (!built.ok()) {
    server_.Stop();
    tree.Leave(/*job_ended=*/false);
    return built;
  }
  RETURN_IF_ERROR(tree.Use());
  tree_ = std::move(tree);
  VLOG(1) << "the snapshot's tree is ready";
  CodeMessage message;
  message.set_percent_done(100);
  if (code_.block_directory().empty()) launcher_.Send(std::move(message));
  return absl::OkStatus();
}

absl::Status AgentCode::BuildTree(const JobTree& tree, const std::string& own_host) {
  if (!code_.block_directory().empty()) {
    const BlockDirectory blocks(code_.block_directory());
    return tree.Build(code_.snapshot(), [&](const std::string& digest, bool needed) {
      return needed ? blocks.Read(digest) : std::string();
    });
  }
  const BlockDirectory cache(BlockCachePath(code_.directory()));
  BlockFetcher fetcher(code_, cache, launcher_, server_);
  RETURN_IF_ERROR(fetcher.Start(code_.peer_key().empty() ? "" : own_host));
  RETURN_IF_ERROR(tree.Build(code_.snapshot(), std::bind_front(&BlockFetcher::Get, &fetcher)));
  cache.Trim(std::max(kBlockCacheBytes, code_.snapshot().bytes() + kBlockCacheBytes / 8));
  return absl::OkStatus();
}

void AgentCode::OnAttempt(int attempt) {
  if (attempt <= last_attempt_ || !code_.watch_scripts()) return;
  last_attempt_ = attempt;
  thread_.Post([this, attempt] { ReportChangedScripts(attempt); });
}

void AgentCode::ReportChangedScripts(int attempt) const {
  CodeMessage message;
  Scripts& changed = *message.mutable_scripts();
  changed.set_attempt(attempt);
  const Scripts now = FindScripts(plan_);
  for (const Scripts::Script& script : now.scripts()) {
    const auto before =
        std::ranges::find(scripts_.scripts(), script.path(), &Scripts::Script::path);
    if (before != scripts_.scripts().end() && before->content_hash() != script.content_hash()) {
      *changed.add_scripts() = script;
    }
  }
  if (!changed.scripts().empty()) launcher_.Send(std::move(message));
}

void AgentCode::Note(const std::string& text) const {
  CodeMessage message;
  message.set_note(text);
  launcher_.Send(std::move(message));
}

void AgentCode::Finish(bool job_ended) {
  if (!prepared_) return;
  if (code_.has_snapshot()) thread_.Post([this, job_ended] { tree_->Leave(job_ended); });
  if (thread_.Drain(code_.has_snapshot() ? kMoveOutputsTimeout : kLastReportTimeout)) return;
  LOG(WARNING) << "the working directory does not answer";
  if (!code_.has_snapshot()) return;
  Note(absl::StrCat("moving the job's outputs has taken over ", HumanDuration(kMoveOutputsTimeout),
                    ", so some may still be in ",
                    Printable(JobTreePath(code_.directory(), plan_.job())),
                    "; the next 'muster run' in the working directory moves them"));
}

}  // namespace muster
