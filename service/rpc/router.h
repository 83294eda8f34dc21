#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/rpc/call_loop.h"
#include "service/rpc/engine.h"
#include "service/rpc/standard_calls.h"

namespace muster {

// Decides who may make which call, before any of its messages is read, and
// gives each call its handler.
class Router final : public CallLoop::Service {
 public:
  struct Options {
    std::string root_secret;
    // A call that shows no secret may do everything.
    bool open = false;
    // Called with the peer of each call that is let in on its secret.
    std::function<void(const HostPort& peer)> on_proven;
  };

  Router(Engine& engine, Options options) : engine_(engine), options_(std::move(options)) {}

  absl::StatusOr<std::unique_ptr<CallHandler>> Accept(const CallStart& start) override;
  void BeginBatch() override { engine_.BeginBatch(); }
  absl::Duration EndBatch() override { return engine_.EndBatch(); }

 private:
  Engine& engine_;
  const Options options_;
  HealthService health_;
};

}  // namespace muster
