// The job options of `run` and `join`. Flags and the job file go through one
// table of options, and a flag overrides the file.
//
//   JobOptions job;
//   Syntax syntax = {.options = job.RunOptions(), .trailing = job.command()};
//   ...the parser calls the options' setters...
//   ASSIGN_OR_RETURN(const Plan plan, job.MakePlan());
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/option.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/settings.h"

namespace muster {

// A plan with every host, and one program: the words after the options, if there are any.
struct HostsPlan {
  Plan plan;
  // Whether the program's directory is the launcher's, because the user named none.
  bool cwd_is_default = false;
};

class JobOptions {
 public:
  // The options write to this object. Both lists have -f. Only `run` has those
  // for hosts and launching, whose keys in a job file `join` ignores. Only `join`
  // has --job, --task, --node-rank and --run-id.
  std::vector<Option> RunOptions();
  std::vector<Option> JoinOptions();
  // Returns only -f, -H, --hostfile, --exclude, --ssh-command and the options with `other_keys`,
  // for a command that visits hosts and starts no job.
  std::vector<Option> HostOptions(const std::vector<std::string>& other_keys);
  // Returns where the words after the options belong.
  std::vector<std::string>* command() { return &command_; }
  // Has this text stand for the file of -f, which is then not read.
  void SetFileText(std::string text) { file_text_ = std::move(text); }

  // Both read the job file and check everything that can be checked before the
  // start. An error is INVALID_ARGUMENT or OUT_OF_RANGE, in one line.
  //
  // With `needs_command` false, a role may be left without a program.
  absl::StatusOr<Plan> MakePlan(const LauncherEnv& environment = LauncherEnv::Own(),
                                bool needs_command = true) const;
  // Leaves out all that the job file says of roles and sizes, and its command.
  absl::StatusOr<HostsPlan> MakeHostsPlan(
      const LauncherEnv& environment = LauncherEnv::Own()) const;
  // The caller adds `ticket`.
  absl::StatusOr<AgentPlan> MakeJoinPlan(const LauncherEnv& environment = LauncherEnv::Own()) const;

 private:
  std::vector<Option> WithSharedOptions(std::vector<Option> own);
  // `words` are a command, arguments for the file's command, or empty.
  absl::StatusOr<JobSettings> MergeFileAndFlags(const std::vector<std::string>& words) const;

  std::string file_;
  std::optional<std::string> file_text_;
  std::vector<std::string> command_;
  // A flag is checked at once, by setting this. Later each is set again from `uses_`, on top of
  // what the job file says.
  JobSettings flags_;
  // The key and value of each flag, in the order typed.
  std::vector<std::pair<std::string, std::string>> uses_;
};

}  // namespace muster
