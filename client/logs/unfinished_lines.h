// What is shown of lines that are not finished: prompts and progress bars.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "client/logs/stream_printer.h"
#include "proto/log_request.h"

namespace muster {

// The streams that have an unfinished line.
using UnfinishedLines = std::map<StreamKey, StreamPrinter*>;

// On a terminal, draws them below the finished lines, with `progress` unless that is empty. Returns
// the stream whose prompt then has the cursor, if any.
std::optional<StreamKey> DrawLiveRows(const UnfinishedLines& lines, const std::string& progress,
                                      const RenderOptions& options, absl::Time now, Screen& screen);

// Off a terminal, writes those that have waited long enough. `silence` is the time since any stream
// was written to.
void ShowWaitingLines(const UnfinishedLines& lines, const RenderOptions& options, absl::Time now,
                      absl::Duration silence);

}  // namespace muster
