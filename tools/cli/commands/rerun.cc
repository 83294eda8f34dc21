#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/console.h"
#include "base/getenv.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands/job_command.h"
#include "tools/cli/commands/run.h"
#include "tools/cli/parsing/parser.h"
#include "tools/record/run_records.h"

namespace muster {
namespace {

// Returns what a use of an option decides. A new use replaces the recorded ones with the same
// subject. The subject is empty for an option whose uses add up.
std::string SubjectOf(const Option& option, const std::string& value) {
  const std::string key = option.Key();
  if (key == "hostfile") return "hosts";
  if (key == "n") return "role worker";
  if (key == "role") return "role " + value.substr(0, value.find_first_of("=:"));
  if (key == "env") return "env " + value.substr(0, value.find('='));
  return option.repeatable && key != "hosts" && key != "init" ? "" : key;
}

std::string AbsoluteUnlessHome(const std::string& path) {
  // If the current directory has been removed, the path is empty, which its option refuses.
  std::error_code error;
  return path.starts_with('~') ? path : std::filesystem::absolute(path, error).string();
}

absl::Status EnterDirectoryOf(const RunRecord& record) {
  const std::string& directory = record.recipe.directory();
  if (const std::string state = GetEnv("MUSTER_STATE_DIR"); !state.empty()) {
    setenv("MUSTER_STATE_DIR", AbsoluteUnlessHome(state).c_str(), 1);
  }
  // A snapshot needs nothing of what was there.
  if (record.recipe.has_snapshot()) RETURN_IF_ERROR(MakeDirectories(directory));
  if (chdir(directory.c_str()) != 0) {
    return ErrnoError("cannot enter ", Printable(directory), ", where job ",
                      record.summary.job_id(), " was started");
  }
  setenv("PWD", directory.c_str(), 1);
  return absl::OkStatus();
}

class RerunCommand : public Command {
 public:
  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[JOB] [OPTIONS]",
        .description =
            "Starts a job again as 'muster run' started it: in the same directory, with the same "
            "command, options and job file, and with the same snapshot if it had --sync. The "
            "environment is the present one. It takes every option of 'muster run', which replaces "
            "the recorded one; --sync takes a new snapshot.",
        .options = {{"JOB", "", "A job's name or id (default: the latest that was started here)",
                     Store(job_, ParseJob)}},
        .examples = {{"Repeat the latest job", "muster rerun"},
                     {"The same with two tasks", "muster rerun resnet -n 2"}}};
    for (Option& option : checker_->Describe().options) {
      // A path is meant from here, and the job starts elsewhere.
      const bool is_path = option.value_name == "FILE" || option.value_name == "DIR";
      option.set = [this, is_path, check = option.set,
                    name = option.Names().back()](const std::string& value) {
        given_.emplace_back(name, is_path && !value.empty() ? AbsoluteUnlessHome(value) : value);
        return check(value);
      };
      option.help.clear();
      syntax.options.push_back(std::move(option));
    }
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    const std::string* state_dir = Given("--state-dir");
    ASSIGN_OR_RETURN(RunRecords::Found earlier,
                     RunRecords(state_dir == nullptr ? "" : *state_dir).Find(job_));
    const RunSummary& summary = earlier.record.summary;
    RunRecipe& recipe = earlier.record.recipe;
    if (Given("--file") != nullptr) recipe.clear_job_file_text();
    if (Given("--sync") != nullptr) recipe.clear_snapshot();
    RETURN_IF_ERROR(EnterDirectoryOf(earlier.record));
    run_ = MakeRunAfter(earlier);
    RETURN_IF_ERROR(SetOptions(recipe, run_->Describe()));
    Say(absl::StrCat("repeating job ", summary.name(), " (", summary.job_id(), ") in ",
                     summary.directory(), ": ", summary.command()));
    return run_->Run();
  }

 private:
  // Returns the last value of an option on this command line, or null.
  const std::string* Given(absl::string_view name) const {
    const auto use = std::find_if(given_.rbegin(), given_.rend(),
                                  [&](const auto& one) { return one.first == name; });
    return use == given_.rend() ? nullptr : &use->second;
  }

  absl::Status SetOptions(const RunRecipe& recipe, const Syntax& run) const {
    // The new job is recorded where the old one was found.
    std::vector<std::string> replaced = {"state-dir"};
    replaced.reserve(given_.size() + 1);
    for (const auto& [name, value] : given_) {
      replaced.push_back(SubjectOf(*FindOption(run, name), value));
    }
    for (const RunRecipe::OptionUse& use : recipe.options()) {
      const Option* option = FindOption(run, use.name());
      if (option == nullptr) {
        return InvalidArgument("the job was started with ", use.name(),
                               ", which this release lacks");
      }
      const std::string subject = SubjectOf(*option, use.value());
      if (!subject.empty() && std::ranges::count(replaced, subject) > 0) continue;
      RETURN_IF_ERROR(Annotate(option->set(use.value()), use.name()));
    }
    for (const auto& [name, value] : given_) {
      RETURN_IF_ERROR(Annotate(FindOption(run, name)->set(value), name));
    }
    run.trailing->assign(recipe.command().begin(), recipe.command().end());
    return absl::OkStatus();
  }

  // It never runs: its options check the values as they are typed.
  const std::unique_ptr<Command> checker_ = FindCommand("run")->make();
  std::string job_;
  // The name and value of each option, in the order typed.
  std::vector<std::pair<std::string, std::string>> given_;
  std::unique_ptr<Command> run_;
};

const CommandEntry kRerun = {"rerun", "Start a job again as it was started", Make<RerunCommand>};

}  // namespace
}  // namespace muster
