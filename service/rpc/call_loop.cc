#include "service/rpc/call_loop.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/notification.h"
#include "grpc/grpc.h"
#include "grpcpp/alarm.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "service/rpc/grpc_call.h"

namespace muster {
namespace {

using Acceptor = grpc::experimental::ExternalConnectionAcceptor;

// How many calls gRPC can hand over in one batch.
constexpr int kCallsAskedFor = 8;
// Bounds how long a reply waits for the end of its batch. A count would not,
// since one event may bring a megabyte of output.
constexpr absl::Duration kLongestBatch = absl::Microseconds(500);
// A write that stalls is no event, so a stopping loop looks again this often.
constexpr absl::Duration kWindDownStep = absl::Milliseconds(50);

absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

gpr_timespec GrpcDeadlineIn(absl::Duration wait) {
  if (wait <= absl::ZeroDuration()) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  if (wait == absl::InfiniteDuration()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const int64_t micros = absl::ToInt64Microseconds(std::min(wait, absl::Hours(24))) + 1;
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(micros, GPR_TIMESPAN));
}

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs},
           {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs},
           {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
           {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
           {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kMinPingIntervalMs},
           {GRPC_ARG_ENABLE_CHANNELZ, 0},
           // Each filter slows every connection and call. No reply is compressed, and a
           // client cancels its own call at the deadline.
           {GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0},
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS  // Current releases have no such filter.
           {GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0},
#endif
       }) {
    builder.AddChannelArgument(name, value);
  }
}

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const TlsKeys& keys) {
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({keys.private_key, keys.certificate});
  return grpc::SslServerCredentials(options);
}

class GrpcLoop final : public CallLoop {
 public:
  explicit GrpcLoop(const std::optional<TlsKeys>& keys) {
    // Never undone, so that no destructor waits for gRPC's own shutdown.
    grpc_init();
    grpc::ServerBuilder builder;
    Configure(builder);
    const auto add_acceptor = [&](std::shared_ptr<grpc::ServerCredentials> credentials) {
      return builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          std::move(credentials));
    };
    plain_ = add_acceptor(grpc::InsecureServerCredentials());
    if (keys.has_value()) tls_ = add_acceptor(TlsCredentials(*keys));
    builder.RegisterAsyncGenericService(&generic_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
  }

  ~GrpcLoop() override {
    if (server_ != nullptr) server_->Shutdown(GrpcDeadlineIn(absl::ZeroDuration()));
    if (thread_.joinable()) thread_.join();
    queue_->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
    }
  }

  bool started() const { return server_ != nullptr; }

  void Start(Service& service) override {
    service_ = &service;
    thread_ = std::thread(&GrpcLoop::Run, this);
  }

  void Stop(absl::Duration patience) override {
    Post([this, patience] { stop_by_ = Now() + patience; });
    stopped_.WaitForNotification();
  }

  void AddConnection(Fd connection, bool tls) override {
    Acceptor::NewConnectionParameters parameters;
    parameters.fd = connection.Release();
    // Current releases refuse a connection without one, but only pass it on.
    parameters.listener_fd = parameters.fd;
    (tls ? tls_ : plain_)->HandleNewConnection(&parameters);
  }

  void Post(std::function<void()> work) override {
    const std::lock_guard lock(posted_mutex_);
    if (stopped_.HasBeenNotified()) return;
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) wake_.Set(queue_.get(), GrpcDeadlineIn(absl::ZeroDuration()), &wake_);
  }

  void Send(Reply reply) override {
    if (GrpcCall* call = FindCall(reply.call)) call->Send(std::move(reply));
  }
  void ReadNext(CallId id) override {
    if (GrpcCall* call = FindCall(id)) call->ReadNext();
  }
  CallHandler* Find(CallId id) override {
    const GrpcCall* call = FindCall(id);
    return call == nullptr ? nullptr : call->handler();
  }

 private:
  static absl::Duration Now() {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }

  GrpcCall* FindCall(CallId id) {
    const auto found = calls_.find(id);
    return found == calls_.end() ? nullptr : found->second.get();
  }

  // It comes after a batch's replies, which need not wait for it.
  void AskForCalls() {
    for (; unasked_ > 0; --unasked_) {
      const CallId id = ++last_id_;
      asked_.emplace(id, std::make_unique<GrpcCall>(id, generic_, queue_.get()));
    }
  }

  // Ends when gRPC's server has shut down, and has returned every tag.
  void Run() {
    AskForCalls();
    absl::Duration wait = absl::ZeroDuration();
    bool idle = true;
    while (!asked_.empty() || !calls_.empty()) {
      void* tag = nullptr;
      bool ok = false;
      const auto next = [&](absl::Duration patience) {
        return queue_->AsyncNext(&tag, &ok, GrpcDeadlineIn(patience)) ==
               grpc::CompletionQueue::GOT_EVENT;
      };
      bool more = next(wait);
      if (service_ != nullptr) service_->BeginBatch();
      // A server that was idle answers its first request without looking for more.
      for (const absl::Duration end = Now() + kLongestBatch; more;
           more = next(absl::ZeroDuration())) {
        const bool prompt = idle && tag != &wake_ &&
                            static_cast<GrpcCall::Tag*>(tag)->event == GrpcCall::Event::kRead;
        Dispatch(tag, ok);
        if (prompt || Now() >= end) break;
      }
      idle = !more;
      wait = service_ == nullptr ? absl::InfiniteDuration() : service_->EndBatch();
      AskForCalls();
      if (service_ != nullptr && stop_by_.has_value()) wait = std::min(wait, WindDown());
    }
  }

  void Dispatch(void* tag, bool ok) {
    if (tag == &wake_) return RunPosted();
    const auto [call, event] = *static_cast<GrpcCall::Tag*>(tag);
    if (event != GrpcCall::Event::kArrived) {
      call->OnEvent(event, ok);
      if (call->spent()) calls_.erase(call->id());
      return;
    }
    auto entry = asked_.extract(call->id());
    if (!ok) return;
    calls_.insert(std::move(entry));
    ++unasked_;
    call->Begin(service_ == nullptr ? Stopping() : service_->Accept(call->Describe()));
  }

  void RunPosted() {
    std::vector<std::function<void()>> posted;
    {
      const std::lock_guard lock(posted_mutex_);
      posted.swap(posted_);
    }
    if (service_ == nullptr) return;
    for (const std::function<void()>& work : posted) work();
  }

  // Returns when to look again at the calls that are busy.
  absl::Duration WindDown() {
    const absl::Duration left = *stop_by_ - Now();
    bool busy = false;
    for (const auto& [id, call] : calls_) {
      if (left <= absl::ZeroDuration() || !call->busy()) call->Abort(Stopping());
      busy |= call->busy();
    }
    if (busy && left > absl::ZeroDuration()) return std::min(left, kWindDownStep);
    service_ = nullptr;
    const std::lock_guard lock(posted_mutex_);
    stopped_.Notify();
    return absl::InfiniteDuration();
  }

  grpc::AsyncGenericService generic_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> plain_;
  std::unique_ptr<Acceptor> tls_;

  // Null once it has stopped.
  Service* service_ = nullptr;
  CallId last_id_ = 0;
  int unasked_ = kCallsAskedFor;
  absl::flat_hash_map<CallId, std::unique_ptr<GrpcCall>> asked_;
  absl::flat_hash_map<CallId, std::unique_ptr<GrpcCall>> calls_;
  std::optional<absl::Duration> stop_by_;
  absl::Notification stopped_;

  std::mutex posted_mutex_;
  std::vector<std::function<void()>> posted_;
  grpc::Alarm wake_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CallLoop>> CallLoop::Make(const std::optional<TlsKeys>& keys) {
  auto loop = std::make_unique<GrpcLoop>(keys);
  if (!loop->started()) return absl::InternalError("gRPC did not start; MUSTER_DEBUG=1 shows why");
  return std::unique_ptr<CallLoop>(std::move(loop));
}

}  // namespace muster
