#include <unistd.h>

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class WaitCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] KEY...",
        .description =
            "Blocks until the keys exist, and prints their values. One value is printed "
            "byte for byte; of several, each is followed by a newline. If the attempt "
            "ends first, it fails at once and says why.",
        .options = {{"KEY", "", "A key that 'muster broadcast' sets", AppendTo(keys_), true, true},
                    TimeoutOption(),
                    {"-z,--null", "", "Follow each value with a NUL byte", Store(null_)},
                    JobOption(),
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Get the seed that another task chose", "seed=$(muster wait seed)"},
                     {"Receive a file", "muster wait --timeout 5m vocabulary > vocabulary.txt"},
                     {"From outside: collect results", "muster wait --job sweep loss/0 loss/1"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const Client job, locator_.FindLive(job_));
    ASSIGN_OR_RETURN(std::vector<std::string> values, job.WaitAll(keys_, timeout_));
    std::string text = std::move(values[0]);
    const char separator = null_ ? '\0' : '\n';
    for (size_t i = 1; i < values.size(); ++i) (text += separator) += values[i];
    const bool spoils_prompt = isatty(STDOUT_FILENO) && !absl::EndsWith(text, "\n");
    if (null_ || values.size() > 1 || spoils_prompt) text += separator;
    return PrintResult(text);
  }

 private:
  std::vector<std::string> keys_;
  bool null_ = false;
};

const CommandEntry kWait = {"wait", "Block until keys exist, and print their values",
                            Make<WaitCommand>};

}  // namespace
}  // namespace muster
