#include "tools/record/record_writer.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/file_wait.h"
#include "base/run_program.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

struct GitState {
  std::string commit;
  bool dirty = false;
};

// This spares a job outside any repository the start of git.
bool MayBeInRepository() {
  std::error_code removed;
  std::filesystem::path directory = std::filesystem::current_path(removed);
  for (; directory.has_relative_path(); directory = directory.parent_path()) {
    if (access((directory / ".git").c_str(), F_OK) == 0) return true;
  }
  return false;
}

// Asks about the current directory. The commit is empty if git knows of none, or is not installed.
GitState AskGit() {
  if (!MayBeInRepository()) return {};
  // The first two options keep git from locking the user's index, and from starting a daemon.
  const absl::StatusOr<ProgramResult> result =
      RunProgram({"git", "--no-optional-locks", "-c", "core.fsmonitor=", "status", "--porcelain=v2",
                  "--branch", "--no-ahead-behind", "--untracked-files=no"},
                 absl::Minutes(1));
  LOG_IF_ERROR(result.status());
  if (!result.ok()) return {};
  GitState git;
  for (absl::string_view line : absl::StrSplit(result->output, '\n')) {
    if (absl::ConsumePrefix(&line, "# branch.oid ") && line != "(initial)") {
      git.commit = Printable(line);
    }
    // These begin the lines of a changed, a renamed and an unmerged file.
    for (const char* mark : {"1 ", "2 ", "u "}) git.dirty |= absl::StartsWith(line, mark);
  }
  return git;
}

}  // namespace

RecordWriter::RecordWriter(std::string state_dir, std::function<void(const std::string&)> on_error)
    : state_dir_(std::move(state_dir)), on_error_(std::move(on_error)) {}

void RecordWriter::Start(RunRecord record) {
  started_ = true;
  const bool has_commit = !record.summary.git_commit().empty();
  record_ = std::move(record);
  writer_.Post([this] { Write(); });
  if (has_commit) return;
  git_.Post([this] {
    const GitState git = AskGit();
    if (git.commit.empty()) return;
    writer_.Post([this, git] {
      record_.summary.set_git_commit(git.commit);
      record_.summary.set_git_dirty(git.dirty);
      Write();
    });
  });
}

void RecordWriter::AddNote(const std::string& text) {
  constexpr int kMostNotes = 20;
  if (!started_) return;
  writer_.Post([this, text] {
    auto& notes = *record_.summary.mutable_notes();
    if (notes.size() == kMostNotes) notes.erase(notes.begin());
    notes.Add(Printable(text));
    Write();
  });
}

void RecordWriter::Finish() {
  LOG_IF(WARNING, !git_.Drain(absl::Milliseconds(500))) << "git has not named the commit in time";
  LOG_IF(WARNING, !writer_.Drain(kHungAfter)) << "the record of the run is not written";
}

void RecordWriter::Write() {
  const absl::StatusOr<StateDir> state = StateDir::Make(state_dir_);
  const absl::Status status = state.ok() ? WriteRunRecord(*state, record_) : state.status();
  if (!status.ok()) on_error_(absl::StrCat("the run is not recorded: ", status.message()));
}

}  // namespace muster
