#include "tools/cli/dashboard/http_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/thread.h>

#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/mutex.h"

namespace muster {
namespace {

constexpr size_t kMostHttpWorkers = 64;
constexpr int kMostHeaderBytes = 64 << 10;
// A connection that neither sends nor takes anything for this long is closed, unless it streams.
constexpr int kIdleConnectionSeconds = 120;

const char* OrEmpty(const char* text) { return text == nullptr ? "" : text; }

// Returns false if the query is malformed. The rest of the request is filled in even then.
bool ReadHttpRequest(evhttp_request* call, HttpRequest& request) {
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(call);
  request.path = OrEmpty(evhttp_uri_get_path(uri));
  if (const char* host = evhttp_uri_get_host(uri)) request.hosts.emplace_back(host);
  for (const evkeyval* header = evhttp_request_get_input_headers(call)->tqh_first;
       header != nullptr; header = header->next.tqe_next) {
    if (absl::EqualsIgnoreCase(header->key, "Host")) request.hosts.emplace_back(header->value);
    if (absl::EqualsIgnoreCase(header->key, "Authorization")) request.authorization = header->value;
  }
  evkeyvalq query{};
  if (evhttp_parse_query_str(OrEmpty(evhttp_uri_get_query(uri)), &query) != 0) return false;
  for (const evkeyval* pair = query.tqh_first; pair != nullptr; pair = pair->next.tqe_next) {
    request.query[pair->key] = pair->value;
  }
  evhttp_clear_headers(&query);
  return true;
}

using EventBuffer = std::unique_ptr<evbuffer, decltype(&evbuffer_free)>;

EventBuffer ToEventBuffer(absl::string_view bytes) {
  EventBuffer buffer(evbuffer_new(), evbuffer_free);
  CHECK(buffer != nullptr && evbuffer_add(buffer.get(), bytes.data(), bytes.size()) == 0);
  return buffer;
}

}  // namespace

// Lets a worker wait for the loop to finish one step of a streamed response.
class HttpServer::StreamState {
 public:
  void FinishStep() {
    const MutexLock lock(mutex_);
    step_done_ = true;
    changed_.NotifyAll();
  }
  void NoteClosed() {
    const MutexLock lock(mutex_);
    closed_ = true;
  }
  // Returns whether the client is still there.
  bool AwaitStep() {
    const MutexLock lock(mutex_);
    while (!step_done_) changed_.Wait(mutex_);
    step_done_ = false;
    return !closed_;
  }

  // Only the loop's thread uses this. It is set while a step waits for libevent to write.
  bool writing = false;

  static void OnWritten(evhttp_connection* /*connection*/, void* self) {
    auto* state = static_cast<StreamState*>(self);
    if (!state->writing) return;
    state->writing = false;
    state->FinishStep();
  }
  static void OnClosed(evhttp_connection* connection, void* self) {
    static_cast<StreamState*>(self)->NoteClosed();
    OnWritten(connection, self);
  }

 private:
  Mutex mutex_;
  CondVar changed_;
  bool step_done_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status HttpServer::Start(Fd listener) {
  event_set_log_callback(
      [](int /*severity*/, const char* text) { VLOG(1) << "libevent: " << text; });
  base_ = evthread_use_pthreads() == 0 ? event_base_new() : nullptr;
  evhttp* http = base_ == nullptr ? nullptr : evhttp_new(base_);
  if (http == nullptr || evhttp_accept_socket(http, listener.Release()) != 0) {
    return absl::InternalError("the HTTP server did not start; MUSTER_DEBUG=1 shows why");
  }
  evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
  evhttp_set_max_headers_size(http, kMostHeaderBytes);
  evhttp_set_max_body_size(http, 0);
  evhttp_set_timeout(http, kIdleConnectionSeconds);
  evhttp_set_gencb(
      http,
      [](evhttp_request* call, void* self) { static_cast<HttpServer*>(self)->OnRequest(call); },
      this);
  loop_thread_.Post([this] {
    event_base_loop(base_, EVLOOP_NO_EXIT_ON_EMPTY);
    LOG(FATAL) << "the HTTP server's loop has failed";
  });
  return absl::OkStatus();
}

void HttpServer::OnRequest(evhttp_request* call) {
  HttpRequest request;
  const bool well_formed = ReadHttpRequest(call, request);
  std::optional<HttpResponse> refusal = options_.guard(request);
  if (!refusal && !well_formed) refusal = {.status = 400, .body = "the query is malformed"};
  if (!refusal && idle_workers_.empty() && workers_.size() == kMostHttpWorkers) {
    refusal = {.status = 503, .body = "the dashboard has too many requests under way"};
  }
  if (refusal) {
    Reply(call, *refusal);
    return;
  }
  if (idle_workers_.empty()) {
    idle_workers_.push_back(workers_.emplace_back(std::make_unique<WorkQueue>()).get());
  }
  WorkQueue* worker = idle_workers_.back();
  idle_workers_.pop_back();
  // libevent keeps `call` until it is answered, even if its connection closes first.
  worker->Post([this, worker, call, request = std::move(request)] {
    Answer(call, request);
    PostToLoop([this, worker] { idle_workers_.push_back(worker); });
  });
}

void HttpServer::AddHeaders(evhttp_request* call, const HttpResponse& response) const {
  evkeyvalq* headers = evhttp_request_get_output_headers(call);
  evhttp_add_header(headers, "Content-Type", response.content_type.c_str());
  if (response.status == 401) evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
  // A stream's connection loses its time-out, so it is not used again.
  if (response.stream) evhttp_add_header(headers, "Connection", "close");
  for (const auto& [name, value] : options_.headers) {
    evhttp_add_header(headers, name.c_str(), value.c_str());
  }
}

void HttpServer::Reply(evhttp_request* call, const HttpResponse& response) const {
  AddHeaders(call, response);
  evhttp_send_reply(call, response.status, /*reason=*/nullptr, ToEventBuffer(response.body).get());
}

void HttpServer::Answer(evhttp_request* call, const HttpRequest& request) {
  HttpResponse response = options_.handle(request);
  if (response.stream) {
    Stream(call, response);
  } else {
    PostToLoop([this, call, response = std::move(response)] { Reply(call, response); });
  }
}

// The worker waits for each step, so the steps may refer to its variables.
void HttpServer::Stream(evhttp_request* call, const HttpResponse& response) {
  StreamState state;
  PostToLoop([&] {
    if (evhttp_connection* connection = evhttp_request_get_connection(call)) {
      evhttp_connection_set_closecb(connection, StreamState::OnClosed, &state);
      bufferevent_set_timeouts(evhttp_connection_get_bufferevent(connection), nullptr, nullptr);
      AddHeaders(call, response);
      evhttp_send_reply_start(call, response.status, /*reason=*/nullptr);
    }
    state.FinishStep();
  });
  state.AwaitStep();

  response.stream([&](absl::string_view bytes) {
    CHECK(!bytes.empty());
    PostToLoop([&] {
      state.writing = true;
      if (evhttp_request_get_connection(call) == nullptr) {
        StreamState::OnClosed(nullptr, &state);
        return;
      }
      evhttp_send_reply_chunk_with_cb(call, ToEventBuffer(bytes).get(), StreamState::OnWritten,
                                      &state);
    });
    return state.AwaitStep();
  });

  PostToLoop([&] {
    if (evhttp_connection* connection = evhttp_request_get_connection(call)) {
      evhttp_connection_set_closecb(connection, nullptr, nullptr);
    }
    evhttp_send_reply_end(call);
    state.FinishStep();
  });
  state.AwaitStep();
}

void HttpServer::PostToLoop(std::function<void()> work) {
  using Work = std::function<void()>;
  const auto run = [](evutil_socket_t /*none*/, auto /*events*/, void* posted) {
    const std::unique_ptr<Work> owned(static_cast<Work*>(posted));
    (*owned)();
  };
  CHECK_EQ(event_base_once(base_, -1, EV_TIMEOUT, run, new Work(std::move(work)), nullptr), 0);
}

}  // namespace muster
