// UploadLogs and ReadLogs, between the loop and the log store's threads.
#pragma once

#include <memory>

#include "service/rpc/engine.h"

namespace muster {

std::unique_ptr<CallHandler> MakeUploadLogs(Engine& engine, Call call);
std::unique_ptr<CallHandler> MakeReadLogs(Engine& engine, Call call);

}  // namespace muster
