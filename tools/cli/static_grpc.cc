// Trims the gRPC inside the static binary, in which `muster run` starts it three times.
// This leans on the inside of one release, Debian 12's, so any other is used as it comes.
#ifdef MUSTER_TRIM_GRPC

#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "grpc/event_engine/event_engine.h"

// With these defined, the linker leaves out xDS and the load balancers. Muster dials
// one address that it has resolved itself.
namespace grpc_core {

class CoreConfiguration {
 public:
  class Builder;
};

void RegisterExtraFilters(CoreConfiguration::Builder* /*builder*/) {}
void RegisterGrpcLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterOutlierDetectionLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterPriorityLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterRingHashLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterRlsLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterRoundRobinLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void RegisterWeightedTargetLbPolicy(CoreConfiguration::Builder* /*builder*/) {}
void FaultInjectionFilterRegister(CoreConfiguration::Builder* /*builder*/) {}

}  // namespace grpc_core

// The executor's two threads start with its first job, which most processes never have.
// The linker sends gRPC's calls to the `__wrap_` names; tools/CMakeLists.txt lists them.
#define MUSTER_EXECUTOR(kind, member) asm("__" kind "__ZN9grpc_core8Executor" member)
#define MUSTER_EXECUTOR_RUN \
  "3RunEP12grpc_closureN4absl7debian36StatusENS_12ExecutorTypeENS_15ExecutorJobTypeE"

namespace muster::executor {

void RealInitAll() MUSTER_EXECUTOR("real", "7InitAllEv");
void RealSetThreadingAll(bool threaded) MUSTER_EXECUTOR("real", "15SetThreadingAllEb");
void RealRun(void* closure, absl::Status error, int type, int job)
    MUSTER_EXECUTOR("real", MUSTER_EXECUTOR_RUN);

void InitAll() MUSTER_EXECUTOR("wrap", "7InitAllEv");
bool IsThreadedDefault() MUSTER_EXECUTOR("wrap", "17IsThreadedDefaultEv");
void SetThreadingAll(bool threaded) MUSTER_EXECUTOR("wrap", "15SetThreadingAllEb");
void Run(void* closure, absl::Status error, int type, int job)
    MUSTER_EXECUTOR("wrap", MUSTER_EXECUTOR_RUN);

void StartOnce() {
  static std::once_flag started;
  std::call_once(started, RealInitAll);
}

void InitAll() {}

// A thread that finds work queued on a connection then does it, and wakes no other.
bool IsThreadedDefault() { return false; }

void SetThreadingAll(bool threaded) {
  StartOnce();
  RealSetThreadingAll(threaded);
}

void Run(void* closure, absl::Status error, int type, int job) {
  StartOnce();
  RealRun(closure, std::move(error), type, job);
}

}  // namespace muster::executor

namespace grpc_event_engine::experimental {

std::unique_ptr<EventEngine> DefaultEventEngineFactory();

namespace {

// gRPC's own engine, started at its first use. It has a thread for each core and one
// more, and this release has work for them only after a failed connection.
class LazyEventEngine final : public EventEngine {
 public:
  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const EndpointConfig& config, std::unique_ptr<MemoryAllocatorFactory> memory) override {
    return Real().CreateListener(std::move(on_accept), std::move(on_shutdown), config,
                                 std::move(memory));
  }
  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const EndpointConfig& config, MemoryAllocator memory,
                           Duration timeout) override {
    return Real().Connect(std::move(on_connect), address, config, std::move(memory), timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override { return Real().CancelConnect(handle); }
  bool IsWorkerThread() override { return Real().IsWorkerThread(); }
  std::unique_ptr<DNSResolver> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return Real().GetDNSResolver(options);
  }
  void Run(Closure* closure) override { Real().Run(closure); }
  void Run(absl::AnyInvocable<void()> closure) override { Real().Run(std::move(closure)); }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return Real().RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, absl::AnyInvocable<void()> closure) override {
    return Real().RunAfter(when, std::move(closure));
  }
  bool Cancel(TaskHandle handle) override { return Real().Cancel(handle); }

 private:
  static EventEngine& Real() {
    static const auto* const engine = new std::shared_ptr<EventEngine>(DefaultEventEngineFactory());
    return **engine;
  }
};

[[gnu::constructor]] void UseLazyEventEngine() {
  SetEventEngineFactory([] { return std::make_unique<LazyEventEngine>(); });
}

}  // namespace
}  // namespace grpc_event_engine::experimental

#endif
