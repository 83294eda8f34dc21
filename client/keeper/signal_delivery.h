// Sends a task the signals of its user and of its job.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "client/keeper/keeper_context.h"
#include "client/keeper/signal_recipients.h"

namespace muster {

// Sends the signal, and continues the target, since a paused process could not act on it.
void AskToStop(pid_t target, int signal, absl::string_view why);

// A signal goes to the programs that FindRecipients() names. If there are none, nothing has to be
// saved, and it goes to the command's whole process group.
//
// A stop has three rounds. The programs get the signal, while the shells above them are paused so
// that none runs its next command. When the programs have exited, the shells and the rest of the
// process group get it. Servants such as `tee` come last, if they have not ended by themselves.
class SignalDelivery {
 public:
  // With `whole_group`, every signal goes to the process group. `context` must outlive this.
  SignalDelivery(const KeeperContext& context, bool whole_group)
      : context_(context), whole_group_(whole_group) {}

  // `command` is the first process of the running step, and the leader of its process group.
  void Relay(pid_t command, int signal) const;
  void BeginStop(pid_t command, int signal, absl::string_view why);

  // Begins the next round of a stop if it is due. Returns when to call it again, which is never
  // unless a round is still to come.
  absl::Time Advance();

  // Whether the stop has reached the process with a signal that it does not ignore.
  bool WasAskedToStop(const Process& process) const;
  // Call it before a step that the stop does not concern.
  void ForgetStop();

 private:
  SignalRecipients Find(pid_t command, int signal, SignalPurpose purpose) const;
  void Ask(pid_t pid, int signal, absl::string_view why);
  void AskShellsAndGroup();

  const KeeperContext& context_;
  const bool whole_group_;

  // The rest describes the stop.
  pid_t command_ = 0;
  int signal_ = 0;
  bool asked_group_ = false;
  // The signal that each process was sent by itself.
  std::map<pid_t, int> asked_;
  // Each list is emptied when its round is over.
  SignalRecipients pending_;
  absl::Time ask_servants_at_ = absl::InfiniteFuture();
};

}  // namespace muster
