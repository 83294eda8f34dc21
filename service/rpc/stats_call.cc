#include "service/rpc/stats_call.h"

#include "base/status.h"
#include "service/rpc/memory_gauge.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

class ServerStatsHandler final : public TypedHandler<decltype(rpc::kGetServerStats)> {
 public:
  using TypedHandler::TypedHandler;

 private:
  void Handle(v1::GetServerStatsRequest /*request*/) override {
    if (absl::Status status = Answer(); !status.ok()) Finish(status);
  }

  absl::Status Answer() {
    RETURN_IF_ERROR(call().expired);
    const bool standing = driver().mode() == ServerMode::kStanding;
    if (standing && !call().only_job.empty()) {
      return absl::PermissionDeniedError(
          "the ticket is for one job, and the server's figures cover all its jobs");
    }
    v1::ServerStats stats = driver().latencies().Stats();
    stats.set_standing(standing);
    ASSIGN_OR_RETURN(const MemoryUse memory, MemoryGauge().Read());
    stats.set_memory(memory.resident);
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
