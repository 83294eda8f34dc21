#include "service/rpc/router.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "proto/methods.h"
#include "proto/ticket.h"
#include "service/rpc/log_calls.h"
#include "service/rpc/standard_calls.h"
#include "service/rpc/stats_call.h"
#include "service/rpc/typed_handler.h"

namespace muster {
namespace {

constexpr int64_t kLoggedRefusalsPerMinute = 10;

// Passes a call's requests to the core, whose replies come back among its effects.
template <typename Method>
class CoreHandler final : public TypedHandler<Method> {
 public:
  CoreHandler(Method method, CoreDriver& driver, Call call)
      : TypedHandler<Method>(driver, std::move(call)) {
    if (!Method::kServerStreams) stopwatch_.emplace(driver.latencies(), method.name);
  }

  void OnDrained() override { this->driver().core().Drained(this->call().id); }
  void OnCancel() override { this->driver().core().Cancel(this->call().id); }
  void OnEndOfRequests() override {
    OnCancel();
    TypedHandler<Method>::OnEndOfRequests();
  }

 private:
  void Handle(typename Method::Request request) override {
    if (std::is_same_v<typename Method::Request, v1::RemoveJobRequest>) {
      this->driver().ReplyAfterRemovals(this->call().id);
    }
    this->driver().core().Handle(this->call(), std::move(request));
    if (Method::kClientStreams) this->ReadNext();
  }

  std::optional<CallLatencies::Stopwatch> stopwatch_;
};

class RevokeTicketHandler final : public TypedHandler<decltype(rpc::kRevokeTicket)> {
 public:
  using TypedHandler::TypedHandler;

 private:
  void Handle(v1::RevokeTicketRequest request) override {
    if (IsTicketId(request.id())) {
      driver().Revoke(call().id, request.id());
    } else {
      Finish(InvalidArgument("id: ", Quoted(request.id()), " is not 16 hex digits in lower case"));
    }
  }
};

std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kRevokeTicket), CoreDriver& driver,
                                         Call call) {
  return std::make_unique<RevokeTicketHandler>(driver, std::move(call));
}

// A method goes to Core::Handle(), unless it has an overload of this function, as those in
// log_calls.h have. A method with neither does not compile.
template <typename Method>
std::unique_ptr<CallHandler> MakeHandler(Method method, CoreDriver& driver, Call call) {
  return std::make_unique<CoreHandler<Method>>(method, driver, std::move(call));
}

struct MethodRoute {
  template <typename Method>
  constexpr explicit MethodRoute(Method method)
      : name(method.name), access(method.access), make([](CoreDriver& driver, Call call) {
          return MakeHandler(std::get<Method>(rpc::kAllMethods), driver, std::move(call));
        }) {}

  absl::string_view name;
  rpc::Access access;
  std::unique_ptr<CallHandler> (*make)(CoreDriver& driver, Call call);
};

constexpr auto kRoutes = std::apply(
    [](auto... methods) { return std::array{MethodRoute(methods)...}; }, rpc::kAllMethods);

absl::StatusOr<const MethodRoute*> FindRoute(absl::string_view path) {
  absl::string_view name = path;
  if (absl::ConsumePrefix(&name, kServicePath)) {
    const auto route = std::ranges::find(kRoutes, name, &MethodRoute::name);
    if (route != kRoutes.end()) return &*route;
  }
  return absl::UnimplementedError(absl::StrCat("this server speaks protocol version ",
                                               kProtocolVersion, ", which has no ", Quoted(path)));
}

Traffic TrafficOf(absl::string_view path) {
  const absl::string_view name = absl::StripPrefix(path, kServicePath);
  if (name == rpc::kControl.name) return Traffic::kUrgent;
  if (name == rpc::kUploadLogs.name) return Traffic::kResumable;
  return name == rpc::kBroadcast.name ? Traffic::kStored : Traffic::kOrdinary;
}

constexpr char kHealthCheckPath[] = "/grpc.health.v1.Health/Check";
constexpr char kHealthWatchPath[] = "/grpc.health.v1.Health/Watch";

bool IsHealthCall(const CallStart& start) {
  return start.path == kHealthCheckPath || start.path == kHealthWatchPath;
}

}  // namespace

absl::StatusOr<Scope> Router::Authenticate(const CallStart& start) const {
  absl::string_view secret = start.authorization;
  if (secret.empty() && options_.allow_anonymous) return Scope{};
  if (absl::ConsumePrefix(&secret, kSecretPrefix)) {
    return CheckSecret(options_.root_secret, secret, driver_.revoked());
  }
  return absl::UnauthenticatedError(absl::StrCat("this call needs a ticket's secret, sent as '",
                                                 kSecretHeader, ": ", kSecretPrefix, "SECRET'"));
}

absl::StatusOr<Call> Router::DescribeCall(const CallStart& start, const Scope& scope) {
  Call call = {.id = start.id,
               .only_job = scope.job.empty() ? options_.only_job : scope.job,
               .peer_host = start.peer.host,
               .read_only = scope.read_only,
               .grant = scope.grant,
               .crowded = driver_.loop().CheckRoomForJob()};
  if (call.grant.empty()) return call;
  call.expired = CheckExpiry(scope, absl::Now());
  if (call.expired.ok()) {
    next_expiry_ = std::min(next_expiry_, scope.expires);
  } else if (!driver_.core().IsGrantInUse(call.grant)) {
    return call.expired;
  }
  return call;
}

absl::Status Router::CheckOpenCall(const CallStart& start, bool has_request) {
  if (IsHealthCall(start)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Scope scope, Authenticate(start));
  ASSIGN_OR_RETURN(const Call call, DescribeCall(start, scope));
  if (call.expired.ok()) return absl::OkStatus();
  if (has_request && TrafficOf(start.path) == Traffic::kUrgent) return absl::OkStatus();
  if (has_request && !call.only_job.empty()) {
    // A name may also cover runs that do not have the ticket's use, so only an id settles it.
    const absl::StatusOr<v1::JobStatus> job = driver_.core().Resolve(call, "");
    if (job.ok() && job->id() == call.only_job) return absl::OkStatus();
  }
  // Only the core can tell whether the call is for one of the jobs that still have the ticket's
  // use.
  return absl::UnavailableError("the ticket has expired, so the call must be made again");
}

absl::Duration Router::EndBatch() {
  const auto until_expiry = [this] {
    return next_expiry_ == absl::InfiniteFuture() ? absl::InfiniteDuration()
                                                  : next_expiry_ - absl::Now();
  };
  if (until_expiry() <= absl::ZeroDuration() || revocations_checked_ != driver_.revoked().size()) {
    revocations_checked_ = driver_.revoked().size();
    next_expiry_ = absl::InfiniteFuture();
    driver_.loop().EndCalls(std::bind_front(&Router::CheckOpenCall, this));
  }
  return std::min(driver_.EndBatch(), until_expiry());
}

absl::StatusOr<AcceptedCall> Router::Accept(const CallStart& start) {
  absl::StatusOr<AcceptedCall> accepted = Route(start);
  if (!accepted.ok()) LogRefusal(start, accepted.status());
  return accepted;
}

absl::StatusOr<AcceptedCall> Router::Route(const CallStart& start) {
  if (IsHealthCall(start)) {
    return AcceptedCall{
        .handler = MakeHealthHandler(driver_, {.id = start.id}, start.path == kHealthWatchPath)};
  }
  ASSIGN_OR_RETURN(const Scope scope, Authenticate(start));
  ASSIGN_OR_RETURN(Call call, DescribeCall(start, scope));
  // A ticket that is not for one job may serve many, so its calls are told apart by their host.
  std::string owner = scope.job.empty() ? "@" + start.peer.host : scope.job;
  if (start.peer.port != 0) options_.on_authenticated(start.peer);
  if (start.path == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
      start.path == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
    return AcceptedCall{MakeReflectionHandler(driver_, std::move(call)), std::move(owner)};
  }
  ASSIGN_OR_RETURN(const MethodRoute* route, FindRoute(start.path));
  if (scope.read_only && route->access == rpc::kWrites) {
    return absl::PermissionDeniedError(
        absl::StrCat("the ticket is read-only, and ", route->name, " needs one that is not"));
  }
  // Only the server's own secret has no conditions.
  if (route->name == rpc::kRevokeTicket.name && absl::StrContains(start.authorization, '/')) {
    return absl::PermissionDeniedError(
        "only the server's own ticket, the file 'ticket' in its state directory, can revoke "
        "others");
  }
  return AcceptedCall{route->make(driver_, std::move(call)), std::move(owner),
                      TrafficOf(start.path)};
}

void Router::LogRefusal(const CallStart& start, const absl::Status& reason) {
  if (MonotonicNow() >= minute_ends_at_) {
    const int64_t unlogged = refusals_this_minute_ - kLoggedRefusalsPerMinute;
    LOG_IF(WARNING, unlogged > 0) << "did not log " << Plural(unlogged, "earlier refusal");
    minute_ends_at_ = MonotonicNow() + absl::Minutes(1);
    refusals_this_minute_ = 0;
  }
  if (++refusals_this_minute_ > kLoggedRefusalsPerMinute) return;
  const bool last = refusals_this_minute_ == kLoggedRefusalsPerMinute;
  LOG(WARNING) << "refused " << Quoted(start.path) << " from "
               << (start.peer.port == 0 ? "the Unix socket" : start.peer.host) << ": "
               << reason.message() << (last ? "; no more refusals are logged in this minute" : "");
}

}  // namespace muster
