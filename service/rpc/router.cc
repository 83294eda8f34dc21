#include "service/rpc/router.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <type_traits>

#include "absl/strings/strip.h"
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

absl::StatusOr<Scope> Authenticate(const Router::Options& options, absl::string_view header) {
  if (header.empty() && options.allow_anonymous) return Scope{};
  if (absl::ConsumePrefix(&header, kSecretPrefix)) return CheckSecret(options.root_secret, header);
  return absl::UnauthenticatedError(absl::StrCat("this call needs a ticket's secret, sent as '",
                                                 kSecretHeader, ": ", kSecretPrefix, "SECRET'"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<CallHandler>> Router::Accept(const CallStart& start) {
  absl::StatusOr<std::unique_ptr<CallHandler>> handler = Route(start);
  if (!handler.ok()) LogRefusal(start, handler.status());
  return handler;
}

absl::StatusOr<std::unique_ptr<CallHandler>> Router::Route(const CallStart& start) {
  Call call{.id = start.id, .peer_host = start.peer.host};
  const bool health_watch = start.path == "/grpc.health.v1.Health/Watch";
  if (health_watch || start.path == "/grpc.health.v1.Health/Check") {
    return MakeHealthHandler(driver_, std::move(call), health_watch);
  }
  ASSIGN_OR_RETURN(Scope scope, Authenticate(options_, start.authorization));
  if (start.peer.port != 0) options_.on_authenticated(start.peer);
  if (start.path == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
      start.path == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
    return MakeReflectionHandler(driver_, std::move(call));
  }
  ASSIGN_OR_RETURN(const MethodRoute* route, FindRoute(start.path));
  if (scope.read_only && route->access == rpc::kWrites) {
    return absl::PermissionDeniedError(
        absl::StrCat("the ticket is read-only, and ", route->name, " needs one that is not"));
  }
  call.read_only = scope.read_only;
  call.only_job = scope.job.empty() ? options_.only_job : scope.job;
  return route->make(driver_, std::move(call));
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
