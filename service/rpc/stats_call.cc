#include "service/rpc/stats_call.h"

#include <unistd.h>

#include <cstdint>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

absl::StatusOr<int64_t> OwnResidentBytes() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile("/proc/self/statm"));
  const std::vector<absl::string_view> fields = absl::StrSplit(text, ' ');
  int64_t pages = 0;
  if (fields.size() < 2 || !absl::SimpleAtoi(fields[1], &pages)) {
    return absl::InternalError("the server cannot read its /proc/self/statm");
  }
  return pages * getpagesize();
}

class ServerStatsHandler final : public TypedHandler<decltype(rpc::kGetServerStats)> {
 public:
  using TypedHandler::TypedHandler;

 private:
  void Handle(v1::GetServerStatsRequest /*request*/) override {
    if (absl::Status status = Answer(); !status.ok()) Finish(status);
  }

  absl::Status Answer() {
    const bool standing = driver().mode() == ServerMode::kStanding;
    if (standing && !call().only_job.empty()) {
      return absl::PermissionDeniedError(
          "the ticket is for one job, and the server's figures cover all its jobs");
    }
    v1::ServerStats stats = driver().latencies().Stats();
    stats.set_standing(standing);
    ASSIGN_OR_RETURN(const int64_t memory, OwnResidentBytes());
    stats.set_memory(memory);
    Send(stats, /*last=*/true);
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kGetServerStats), CoreDriver& driver,
                                         Call call) {
  return std::make_unique<ServerStatsHandler>(driver, std::move(call));
}

}  // namespace muster
