#include "service/rpc/router.h"

#include <algorithm>
#include <type_traits>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "proto/ticket.h"
#include "service/rpc/handlers.h"
#include "service/rpc/log_calls.h"

namespace muster {
namespace {

// A call that the core answers.
template <template <typename> class Shape, typename Request>
class CoreHandler : public Shape<Request> {
 public:
  CoreHandler(Engine& engine, Call call)
      : Shape<Request>(engine.loop(), std::move(call)), engine_(engine) {}

  void OnDrained() override { engine_.core().Drained(this->call().id); }
  void OnCancel() override { engine_.core().Cancel(this->call().id); }

 protected:
  void Handle(Request request) override {
    if (std::is_same_v<Request, v1::RemoveJobRequest>) engine_.ReplyAfterRemovals(this->call().id);
    engine_.core().Handle(this->call(), std::move(request));
  }

 private:
  Engine& engine_;
};

class ControlHandler final : public CoreHandler<StreamHandler, v1::AgentReport> {
 public:
  using CoreHandler::CoreHandler;

  void OnEndOfRequests() override {
    OnCancel();
    Finish(absl::OkStatus());
  }

 private:
  void Handle(v1::AgentReport report) override {
    CoreHandler::Handle(std::move(report));
    ReadNext();
  }
};

template <typename Request>
std::unique_ptr<CallHandler> ToCore(Engine& engine, Call call) {
  return std::make_unique<CoreHandler<UnaryHandler, Request>>(engine, std::move(call));
}

std::unique_ptr<CallHandler> MakeControl(Engine& engine, Call call) {
  return std::make_unique<ControlHandler>(engine, std::move(call));
}

struct Route {
  enum Access { kReads, kWrites };
  absl::string_view method;
  Access access;
  std::unique_ptr<CallHandler> (*make)(Engine& engine, Call call);
};

constexpr Route kRoutes[] = {
    {"Wait", Route::kReads, ToCore<v1::WaitRequest>},
    {"Read", Route::kReads, ToCore<v1::ReadRequest>},
    {"Watch", Route::kReads, ToCore<v1::WatchRequest>},
    {"GetClusterSpec", Route::kReads, ToCore<v1::GetClusterSpecRequest>},
    {"GetJob", Route::kReads, ToCore<v1::GetJobRequest>},
    {"WatchJob", Route::kReads, ToCore<v1::WatchJobRequest>},
    {"ListJobs", Route::kReads, ToCore<v1::ListJobsRequest>},
    {"ReadLogs", Route::kReads, MakeReadLogs},
    {"Broadcast", Route::kWrites, ToCore<v1::BroadcastRequest>},
    {"Barrier", Route::kWrites, ToCore<v1::BarrierRequest>},
    {"Register", Route::kWrites, ToCore<v1::RegisterRequest>},
    {"Leave", Route::kWrites, ToCore<v1::LeaveRequest>},
    {"Control", Route::kWrites, MakeControl},
    {"UploadLogs", Route::kWrites, MakeUploadLogs},
    {"CreateJob", Route::kWrites, ToCore<v1::CreateJobRequest>},
    {"ReportHost", Route::kWrites, ToCore<v1::ReportHostRequest>},
    {"SendInput", Route::kWrites, ToCore<v1::SendInputRequest>},
    {"StopJob", Route::kWrites, ToCore<v1::StopJobRequest>},
    {"SignalJob", Route::kWrites, ToCore<v1::SignalJobRequest>},
    {"RemoveJob", Route::kWrites, ToCore<v1::RemoveJobRequest>},
};

absl::StatusOr<const Route*> FindRoute(absl::string_view path) {
  absl::string_view method = path;
  if (absl::ConsumePrefix(&method, kServicePath)) {
    const Route* route = std::ranges::find(kRoutes, method, &Route::method);
    if (route != std::end(kRoutes)) return route;
  }
  return absl::UnimplementedError(absl::StrCat("this server speaks protocol version ",
                                               kProtocolVersion, ", which has no ", Quoted(path)));
}

absl::StatusOr<Scope> Authenticate(const Router::Options& options, absl::string_view header) {
  if (header.empty() && options.open) return Scope{};
  if (absl::ConsumePrefix(&header, kSecretPrefix)) return CheckSecret(options.root_secret, header);
  return absl::UnauthenticatedError(absl::StrCat("this call needs a ticket's secret, sent as '",
                                                 kSecretHeader, ": ", kSecretPrefix, "SECRET'"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<CallHandler>> Router::Accept(const CallStart& start) {
  Call call{.id = start.id, .peer_host = start.peer.host};
  const bool health_watch = start.path == "/grpc.health.v1.Health/Watch";
  if (health_watch || start.path == "/grpc.health.v1.Health/Check") {
    return health_.MakeCall(engine_.loop(), std::move(call), health_watch);
  }
  ASSIGN_OR_RETURN(Scope scope, Authenticate(options_, start.authorization));
  if (start.peer.port != 0) options_.on_proven(start.peer);
  if (start.path == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
      start.path == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
    return MakeReflectionCall(engine_.loop(), std::move(call));
  }
  ASSIGN_OR_RETURN(const Route* route, FindRoute(start.path));
  if (scope.read_only && route->access == Route::kWrites) {
    return absl::PermissionDeniedError(
        absl::StrCat("the ticket is read-only, and ", route->method, " needs one that is not"));
  }
  call.only_job = std::move(scope.job);
  return route->make(engine_, std::move(call));
}

}  // namespace muster
