#include "service/rpc/call_loop.h"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "grpc/grpc.h"
#include "grpcpp/alarm.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "service/rpc/call_queue.h"
#include "service/rpc/grpc_call.h"
#include "service/rpc/pacer.h"

namespace muster {
namespace {

using GrpcAcceptor = grpc::experimental::ExternalConnectionAcceptor;

// gRPC can hand over this many new calls in one batch.
constexpr int kRequestedCalls = 8;
// This bounds how long a reply waits for the end of its batch. A count of events would not, since
// one event may bring a megabyte of output.
constexpr absl::Duration kMaxBatchTime = absl::Microseconds(500);
// A write that stalls is no event, so a stopping loop looks again this often.
constexpr absl::Duration kStopPollInterval = absl::Milliseconds(50);
// I/O threads take over at this many control streams, whose heartbeats fill about a tenth of the
// loop's time. They end again at half as many.
constexpr int kControlStreamsForIoThreads = 4096;

absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs},
           {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs},
           {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
           {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
           {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kMinPingIntervalMs},
           {GRPC_ARG_ENABLE_CHANNELZ, 0},
           // The probe would let a caller send many megabytes that nobody has asked to read.
           // Without it that is 64 KiB, and a message that is being read gets a window of its own.
           {GRPC_ARG_HTTP2_BDP_PROBE, 0},
           {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMiB},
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
  GrpcLoop(const std::optional<TlsKeys>& keys, MemoryBudget budget) : pacer_(budget, calls_) {
    // This is never undone, so that no destructor waits for gRPC's own shutdown.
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
    queue_.emplace(builder.AddCompletionQueue(), [this](void* tag) { return MayBatch(tag); });
    server_ = builder.BuildAndStart();
  }

  ~GrpcLoop() override {
    if (server_ != nullptr) server_->Shutdown(GrpcDeadlineIn(absl::ZeroDuration()));
    if (thread_.joinable()) thread_.join();
    queue_.reset();
  }

  bool started() const { return server_ != nullptr; }

  void Start(Service& service) override {
    service_ = &service;
    thread_ = std::thread(&GrpcLoop::Run, this);
  }

  void Stop(absl::Duration timeout) override {
    Post([this, timeout] { stop_by_ = MonotonicNow() + timeout; });
    const MutexLock lock(mutex_);
    while (!stopped_) has_stopped_.Wait(mutex_);
  }

  void AddConnection(Fd connection, bool tls) override {
    pacer_.AddConnection(connection.get());
    GrpcAcceptor::NewConnectionParameters parameters;
    parameters.fd = connection.Release();
    // Current releases refuse a connection without one, but only pass it on.
    parameters.listener_fd = parameters.fd;
    (tls ? tls_ : plain_)->HandleNewConnection(&parameters);
  }

  void Post(std::function<void()> work) override {
    const MutexLock lock(mutex_);
    if (stopped_) return;
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) wake_.Set(queue_->get(), GrpcDeadlineIn(absl::ZeroDuration()), &wake_);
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
  void EndCalls(const Check& check) override {
    for (const auto& [id, call] : calls_) {
      if (!call->open()) continue;
      const absl::Status status = check(call->Describe(), call->has_read());
      if (!status.ok()) call->Interrupt(status);
    }
  }
  absl::Status CheckRoomForJob() const override { return pacer_.CheckRoomForJob(); }

 private:
  GrpcCall* FindCall(CallId id) {
    const auto found = calls_.find(id);
    return found == calls_.end() ? nullptr : found->second.get();
  }

  // A poller calls this. A call's kind is settled before its first read or write begins.
  bool MayBatch(void* tag) const {
    if (tag == &wake_) return false;
    const auto [call, event] = *static_cast<GrpcCall::Tag*>(tag);
    const bool is_transfer = event == GrpcCall::Event::kRead || event == GrpcCall::Event::kWritten;
    return is_transfer && call->is_control_stream();
  }

  // This comes after a batch's replies, so that they need not wait for it.
  void RequestCalls() {
    for (; calls_to_request_ > 0; --calls_to_request_) {
      const CallId id = ++last_id_;
      requested_.emplace(id, std::make_unique<GrpcCall>(id, generic_, *queue_, pacer_));
    }
  }

  // Returns when gRPC's server has shut down, and has given back every tag.
  void Run() {
    pthread_setname_np(pthread_self(), "server-loop");
    RequestCalls();
    absl::Duration wait = absl::ZeroDuration();
    bool idle = true;
    while (!requested_.empty() || !calls_.empty()) {
      std::optional<CallQueue::Event> event = queue_->Next(wait);
      if (service_ != nullptr) service_->BeginBatch();
      // A server that was idle answers its first request without polling for more.
      const bool answers_first = idle && !queue_->uses_io_threads();
      for (const absl::Time end = MonotonicNow() + kMaxBatchTime; event.has_value();
           event = queue_->Next(absl::ZeroDuration())) {
        const bool answer_now =
            answers_first && event->tag != &wake_ &&
            static_cast<GrpcCall::Tag*>(event->tag)->event == GrpcCall::Event::kRead;
        Dispatch(event->tag, event->ok);
        if (answer_now || MonotonicNow() >= end) break;
      }
      idle = !event.has_value();
      wait = service_ == nullptr ? absl::InfiniteDuration() : service_->EndBatch();
      if (service_ != nullptr) wait = std::min(wait, pacer_.Step(service_->pressure()));
      RequestCalls();
      if (service_ != nullptr && stop_by_.has_value()) wait = std::min(wait, ContinueStopping());
      queue_->Flush();
      if (control_streams_ >= kControlStreamsForIoThreads) queue_->UseIoThreads(true);
      if (control_streams_ < kControlStreamsForIoThreads / 2) queue_->UseIoThreads(false);
    }
  }

  void Dispatch(void* tag, bool ok) {
    if (tag == &wake_) {
      RunPosted();
      return;
    }
    const auto [call, event] = *static_cast<GrpcCall::Tag*>(tag);
    if (event != GrpcCall::Event::kArrived) {
      call->OnEvent(event, ok);
      if (call->finished()) {
        if (call->is_control_stream()) --control_streams_;
        pacer_.Forget(*call);
        calls_.erase(call->id());
      }
      return;
    }
    auto entry = requested_.extract(call->id());
    if (!ok) return;
    calls_.insert(std::move(entry));
    ++calls_to_request_;
    call->Begin(service_ == nullptr ? Stopping() : service_->Accept(call->Describe()));
    if (call->is_control_stream()) ++control_streams_;
  }

  void RunPosted() {
    std::vector<std::function<void()>> posted;
    {
      const MutexLock lock(mutex_);
      posted.swap(posted_);
    }
    if (service_ == nullptr) return;
    for (const std::function<void()>& work : posted) work();
  }

  // Aborts the calls that are not busy. Returns how soon to look again at those that are.
  absl::Duration ContinueStopping() {
    const absl::Duration left = *stop_by_ - MonotonicNow();
    bool busy = false;
    for (const auto& [id, call] : calls_) {
      if (left <= absl::ZeroDuration() || !call->busy()) call->Abort(Stopping());
      busy |= call->busy();
    }
    if (busy && left > absl::ZeroDuration()) return std::min(left, kStopPollInterval);
    service_ = nullptr;
    const MutexLock lock(mutex_);
    stopped_ = true;
    has_stopped_.NotifyAll();
    return absl::InfiniteDuration();
  }

  grpc::AsyncGenericService generic_;
  std::optional<CallQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<GrpcAcceptor> plain_;
  std::unique_ptr<GrpcAcceptor> tls_;

  // This is null once the loop has stopped.
  Service* service_ = nullptr;
  CallId last_id_ = 0;
  int calls_to_request_ = kRequestedCalls;
  int control_streams_ = 0;
  // These are the calls that gRPC has yet to fill in, and those that have arrived.
  absl::flat_hash_map<CallId, std::unique_ptr<GrpcCall>> requested_;
  absl::flat_hash_map<CallId, std::unique_ptr<GrpcCall>> calls_;
  Pacer pacer_;
  std::optional<absl::Time> stop_by_;

  Mutex mutex_;
  CondVar has_stopped_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> posted_ ABSL_GUARDED_BY(mutex_);
  grpc::Alarm wake_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CallLoop>> CallLoop::Make(const std::optional<TlsKeys>& keys,
                                                         MemoryBudget budget) {
  auto loop = std::make_unique<GrpcLoop>(keys, budget);
  if (!loop->started()) return absl::InternalError("gRPC did not start; MUSTER_DEBUG=1 shows why");
  return std::unique_ptr<CallLoop>(std::move(loop));
}

}  // namespace muster
