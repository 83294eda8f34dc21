// gRPC's standard services: health and reflection.
#pragma once

#include <memory>

#include "service/rpc/core_driver.h"

namespace muster {

// A watch gets the one answer, and stays open until the server stops.
//
// Health checks need no secret, and a request may be as large as any message. So the process reads
// only a few at a time, and tells the others that the server is up.
std::unique_ptr<CallHandler> MakeHealthHandler(CoreDriver& driver, Call call, bool watch);

// This serves v1 and v1alpha, which are the same on the wire.
std::unique_ptr<CallHandler> MakeReflectionHandler(CoreDriver& driver, Call call);

}  // namespace muster
