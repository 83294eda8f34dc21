// The handlers of the two calls that go to the log store, and not to the core.
#pragma once

#include <memory>

#include "proto/methods.h"
#include "service/rpc/core_driver.h"

namespace muster {

std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kUploadLogs), CoreDriver& driver, Call call);
std::unique_ptr<CallHandler> MakeHandler(decltype(rpc::kReadLogs), CoreDriver& driver, Call call);

}  // namespace muster
