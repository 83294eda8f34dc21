#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"
#include "base/work_queue.h"

struct event_base;
struct evhttp_request;

namespace muster {

struct HttpRequest {
  // Returns the parameter, or an empty string if there is none.
  std::string Parameter(const std::string& name) const {
    const auto found = query.find(name);
    return found == query.end() ? "" : found->second;
  }

  std::string path;
  // The parameters are decoded.
  std::map<std::string, std::string> query;
  // Every host that the request names: in Host headers, and in an absolute URL.
  std::vector<std::string> hosts;
  std::string authorization;
};

struct HttpResponse {
  // Sends more of the body, which must not be empty, and blocks until the kernel has taken it.
  // Returns false once the client has gone.
  using Writer = std::function<bool(absl::string_view bytes)>;

  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  // If this is set, it makes the body piece by piece, on the handler's thread.
  std::function<void(const Writer& write)> stream;
};

// Answers GET requests, with libevent. One thread moves the bytes, and each request that is let in
// has a thread of its own, on which its handler may block. It cannot be stopped, so it must live
// until the process ends. The process must ignore SIGPIPE.
class HttpServer {
 public:
  struct Options {
    // Returns the refusal of a request that may not reach `handle`. It must not block.
    std::function<std::optional<HttpResponse>(const HttpRequest&)> guard;
    std::function<HttpResponse(const HttpRequest&)> handle;
    // Each response of `guard` and `handle` has these.
    std::vector<std::pair<std::string, std::string>> headers;
  };

  explicit HttpServer(Options options) : options_(std::move(options)) {}

  // Starts to serve the connections of a listening, non-blocking socket. Call it once.
  absl::Status Start(Fd listener);

 private:
  class StreamState;

  // These run on the loop's thread.
  void OnRequest(evhttp_request* call);
  void AddHeaders(evhttp_request* call, const HttpResponse& response) const;
  void Reply(evhttp_request* call, const HttpResponse& response) const;

  // These run on a worker.
  void Answer(evhttp_request* call, const HttpRequest& request);
  void Stream(evhttp_request* call, const HttpResponse& response);
  void PostToLoop(std::function<void()> work);

  const Options options_;
  event_base* base_ = nullptr;
  WorkQueue loop_thread_;
  // Only the loop's thread uses these lists.
  std::vector<std::unique_ptr<WorkQueue>> workers_;
  std::vector<WorkQueue*> idle_workers_;
};

}  // namespace muster
