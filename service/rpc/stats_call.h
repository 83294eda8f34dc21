#pragma once

#include <memory>

#include "proto/methods.h"
#include "service/rpc/call_loop.h"
#include "service/rpc/core_driver.h"

namespace muster {

// The shell answers GetServerStats itself, since the core knows no clock and no process.
std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kGetServerStats), CoreDriver& driver,
                                         Call call);

}  // namespace muster
