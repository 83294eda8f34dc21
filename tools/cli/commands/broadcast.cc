#include <unistd.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class BroadcastCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] KEY [VALUE|-]",
        .description =
            "Sets one of the job's keys, and wakes whoever waits for it. Keys belong to "
            "one attempt. If a condition does not hold, nothing changes and the exit "
            "status is 1.",
        .options = {{"KEY", "", "Any text; keys under url/ show in 'muster status'",
                     Store(*change_.mutable_key()), false, true},
                    {"VALUE", "",
                     "Any bytes, up to 64 MiB; - reads them from stdin (default: empty)",
                     Store(value_)},
                    Operation("--if-absent", "", "Set it only if it does not exist",
                              v1::Change::SET_IF_ABSENT),
                    Operation("--if-equal", "OLD", "Set it only if it holds OLD",
                              v1::Change::COMPARE_AND_SET),
                    Operation("--add", "N", "Add N to the number that it holds, and print the sum",
                              v1::Change::ADD),
                    Operation("--append", "", "Add VALUE to the end of what it holds",
                              v1::Change::APPEND),
                    Operation("--delete", "", "Delete it, if it exists", v1::Change::DELETE),
                    JobOption(),
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Give the other tasks a seed", "muster broadcast seed 1234"},
                     {"Pass a file", "muster broadcast vocabulary - < vocabulary.txt"},
                     {"Take the next shard", "shard=$(muster broadcast --add 1 shards)"},
                     {"Let exactly one task do something",
                      "muster broadcast --if-absent downloader \"$RANK\" && ./download.sh"}},
    };
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(TakeValue());
    ASSIGN_OR_RETURN(const Client job, locator_.FindLive(job_));
    const std::string key = change_.key();
    const v1::Change::Op op = change_.op();
    std::vector<v1::Change> changes;
    changes.push_back(std::move(change_));
    ASSIGN_OR_RETURN(const auto answer, job.Broadcast(std::move(changes)));
    for (const v1::BroadcastResponse::Outcome& outcome : answer.outcomes()) {
      if (op == v1::Change::ADD) {
        RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, absl::StrCat(outcome.sum(), "\n")));
      } else if (!outcome.applied() && op != v1::Change::DELETE) {
        Say(absl::StrCat(
            Quoted(key), " was not set: it ",
            outcome.has_current() ? "holds " + Quoted(outcome.current()) : "does not exist"));
        return 1;
      }
    }
    return 0;
  }

 private:
  Option Operation(const char* name, const char* value_name, const char* help, v1::Change::Op op) {
    return {name, value_name, help, [this, name, op](const std::string& value) -> absl::Status {
              if (change_.op() != v1::Change::SET && change_.op() != op) {
                return InvalidArgument("it cannot go with ", operation_, "; give one of them");
              }
              operation_ = name;
              change_.set_op(op);
              if (op == v1::Change::COMPARE_AND_SET) change_.set_expected(value);
              int64_t amount = 0;
              if (op == v1::Change::ADD && !absl::SimpleAtoi(value, &amount)) {
                return InvalidArgument(Quoted(value), " is not a whole number; write --add 1 KEY");
              }
              change_.set_amount(amount);
              return absl::OkStatus();
            }};
  }

  absl::Status TakeValue() {
    if (!value_) return absl::OkStatus();
    if (change_.op() == v1::Change::ADD || change_.op() == v1::Change::DELETE) {
      return InvalidArgument(operation_, " takes no VALUE; leave out ", Quoted(*value_));
    }
    absl::StatusOr<std::string> bytes =
        *value_ == "-" ? ReadAll(STDIN_FILENO, kMaxValueBytes) : *value_;
    if (absl::IsOutOfRange(bytes.status())) {
      return absl::OutOfRangeError(
          absl::StrCat("stdin holds more than the ", HumanBytes(kMaxValueBytes),
                       " that a value may have; split it over several keys"));
    }
    ASSIGN_OR_RETURN(*change_.mutable_value(), std::move(bytes));
    return absl::OkStatus();
  }

  v1::Change change_;
  std::optional<std::string> value_;
  // The option that chose the change's operation.
  std::string operation_;
};

const CommandEntry kBroadcast = {"broadcast", "Set a key for the job's other tasks",
                                 Make<BroadcastCommand>};

}  // namespace
}  // namespace muster
