// gRPC's standard services: health and reflection.
#pragma once

#include <memory>

#include "service/rpc/call_loop.h"

namespace muster {

// Health checks need no secret, and a request may be as large as any message. So only a
// few are read at a time, and the others are told that the server is up.
class HealthService {
 public:
  // A watch gets the one answer, and stays open until the server stops.
  std::unique_ptr<CallHandler> MakeHandler(CallLoop& loop, Call call, bool watch);

 private:
  // Each call holds a copy while its request is being read, so the use count limits them.
  const std::shared_ptr<void> reading_token_ = std::make_shared<char>();
};

// This serves v1 and v1alpha, which are the same on the wire.
std::unique_ptr<CallHandler> MakeReflectionHandler(CallLoop& loop, Call call);

}  // namespace muster
