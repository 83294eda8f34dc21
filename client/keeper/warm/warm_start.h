// The keeper's part of --warm. The other part runs inside the task's Python: see python/.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/file.h"
#include "client/keeper/keeper.pb.h"
#include "client/keeper/keeper_context.h"
#include "client/keeper/spawn.h"

namespace muster {

// Starts a slot's commands under --warm, from one attempt to the next.
//
// A Python command writes its imports to a journal. Beside it, the keeper starts a standby: the
// same command line, with the variables of the next attempt. The standby follows the journal, and
// waits before it opens the script. If the next command is as foreseen, the standby becomes it.
//
// A standby is the keeper's child and stays in the keeper's process group, which is how it is told
// from the task's processes. The Python code and the journals are files in the keeper's memory.
class WarmStart {
 public:
  // Starts the command with those options, has the context follow it, and returns its pid.
  using StartCold = absl::FunctionRef<absl::StatusOr<pid_t>(const SpawnOptions& options)>;

  // `context` must outlive this.
  explicit WarmStart(KeeperContext& context) : context_(context) {}

  // Hands the task to the standby, or else calls `start_cold` and, in a restart, says why on
  // the task's stderr. The context then follows the process. `spec` must have `warm`.
  absl::StatusOr<pid_t> StartCommand(const TaskSpec& spec, const std::vector<std::string>& argv,
                                     const SpawnOptions& options, int input, StartCold start_cold);
  // Starts the standby once that is due. Returns when to call it again.
  absl::Time Advance();
  // Starts the standby now, unless Advance() has.
  void CommandEnded();
  // Kills the standby, if there is one, and waits for it.
  void Discard();

 private:
  using Environment = std::map<std::string, std::string>;
  struct Command {
    std::vector<std::string> argv;
    // It has no `env`.
    SpawnOptions options;
    Environment variables;
  };
  struct Standby {
    std::optional<FileChild> process;
    Command command;
    Fd socket;
    // The journal that it will write.
    Fd journal;
    // These take what it prints until it is the task.
    Fd out;
    Fd err;
  };

  // Completes "because ...", or is empty if the standby is fit for that command.
  std::string WhyCold(const Command& command) const;
  absl::Status HandOver(const Command& command, int input);
  absl::StatusOr<SpawnOptions> OptionsWithHook(Command command, const std::string& settings);
  void StartStandbyIfPython();
  absl::Status StartStandby();

  KeeperContext& context_;
  Fd python_code_;
  std::optional<Standby> standby_;
  // Completes "because ..." while there is no standby.
  std::string why_no_standby_ = "this task has not run here before";

  // The rest describes the latest command.
  std::vector<std::string> program_words_;
  Fd journal_;
  // A standby that has taken over reads this once more.
  Fd previous_journal_;
  // This is set until the standby has been started or given up.
  std::optional<Command> next_command_;
  absl::Time started_at_;
  absl::Time look_at_;
};

}  // namespace muster
