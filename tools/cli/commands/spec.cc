#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/json.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class SpecCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Waits until all of a job's tasks have registered, and prints the address "
            "of each.",
        .options = {JobArgument(),
                    {"--json", "", "Print one JSON object that maps each role to its addresses",
                     Store(json_)},
                    {"--targets", "",
                     "Print TensorFlow's device names and grpc:// targets; with --json, as a map",
                     Store(targets_)},
                    TimeoutOption(),
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"In a task: the cluster, for tf.train.ClusterSpec", "muster spec --json"},
                     {"For a driver outside the job", "muster spec --targets servers"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(LocatedJob job, locator_.Find(job_));
    const auto ask = [this](const Client& client) { return client.Spec(timeout_); };
    ASSIGN_OR_RETURN(const v1::GetClusterSpecResponse answer, locator_.CallOrReadEnded(job, ask));
    const std::vector<std::string> items =
        json_ && !targets_ ? Roles(answer.spec()) : Tasks(answer.spec());
    const std::string text =
        json_ ? absl::StrCat("{", absl::StrJoin(items, ", "), "}") : absl::StrJoin(items, "\n");
    return PrintResult(text + "\n");
  }

 private:
  static std::vector<std::string> Roles(const v1::ClusterSpec& spec) {
    std::vector<std::string> items;
    for (const v1::ClusterSpec::Entry& role : spec.roles()) {
      const std::string list = absl::StrJoin(
          role.addresses(), ", ",
          [](std::string* text, const std::string& address) { *text += JsonString(address); });
      items.push_back(absl::StrCat(JsonString(role.role()), ": [", list, "]"));
    }
    return items;
  }

  std::vector<std::string> Tasks(const v1::ClusterSpec& spec) const {
    std::vector<std::string> items;
    for (const v1::ClusterSpec::Entry& role : spec.roles()) {
      for (int index = 0; index < role.addresses_size(); ++index) {
        const std::string name = targets_ ? absl::StrCat("/job:", role.role(), "/task:", index)
                                          : TaskName(MakeTaskId(role.role(), index));
        const std::string address = absl::StrCat(targets_ ? "grpc://" : "", role.addresses(index));
        items.push_back(json_ ? absl::StrCat(JsonString(name), ": ", JsonString(address))
                              : absl::StrCat(name, " ", address));
      }
    }
    return items;
  }

  bool json_ = false;
  bool targets_ = false;
};

const CommandEntry kSpec = {"spec", "Print every task's address", Make<SpecCommand>};

}  // namespace
}  // namespace muster
