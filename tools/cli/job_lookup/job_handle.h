// A job that a command has found, with a typed client for it.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "client/client.h"
#include "client/report/verdict.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

class JobHandle {
 public:
  // `job` is as for Locator::Find(). The locator must outlive the handle.
  static absl::StatusOr<JobHandle> Open(const Locator& locator, const std::string& job);
  // The same, but fails for a job whose server is gone, and its keys with it.
  static absl::StatusOr<JobHandle> OpenLive(const Locator& locator, const std::string& job);

  const Client& client() const { return client_; }
  // This process belongs to one of the job's tasks.
  bool inside() const { return client_.caller().attempt.has_value(); }
  JobReference Reference() const;

  // Returns call(client()). An embedded server ends with its job, so if it has
  // gone, the call is made once more on the job as it ended.
  template <typename Call>
  auto Ask(Call call) -> decltype(call(client())) {
    auto answer = call(client_);
    if (!absl::IsUnavailable(answer.status()) || client_.caller().patience > absl::ZeroDuration()) {
      return answer;
    }
    ASSIGN_OR_RETURN(*this, Open(*locator_, client_.caller().job));
    return call(client_);
  }

 private:
  JobHandle(const Locator& locator, std::unique_ptr<Server> reader, Client client)
      : locator_(&locator), reader_(std::move(reader)), client_(std::move(client)) {}

  const Locator* locator_;
  std::unique_ptr<Server> reader_;
  Client client_;
};

// Refuses an empty word, as from an unset variable, which would mean the latest job.
absl::StatusOr<std::string> ParseJob(const std::string& word);
// The positional JOB, and --job for commands whose positionals are keys.
Option JobArgument(std::string& job);
Option JobFlag(std::string& job);
// --timeout, for a command that blocks.
Option TimeoutFlag(absl::Duration& timeout);

// The setter of a repeatable positional.
inline auto AppendWordTo(std::vector<std::string>& words) {
  return [&words](const std::string& word) {
    words.push_back(word);
    return absl::OkStatus();
  };
}

}  // namespace muster
