// gRPC's standard services: health and reflection.
#pragma once

#include <memory>

#include "service/rpc/call_loop.h"

namespace muster {

// A watch gets the one answer, and stays open until the server stops.
std::unique_ptr<CallHandler> MakeHealthCall(CallLoop& loop, Call call, bool watch);
// For v1 and v1alpha, which are the same on the wire.
std::unique_ptr<CallHandler> MakeReflectionCall(CallLoop& loop, Call call);

}  // namespace muster
