#include "service/logs/log_reader.h"

#include <utility>

namespace muster {

void LogReader::Next(Callback callback) {
  callback_ = std::move(callback);
  Continue();
}

std::function<void()> LogReader::IfStillAlive(void (LogReader::*method)()) {
  return [weak = weak_from_this(), method] {
    if (const auto self = weak.lock()) (*self.*method)();
  };
}

void LogReader::Continue() {
  if (caught_up_at_.has_value()) {
    log_->Await(this, *caught_up_at_, IfStillAlive(&LogReader::ScheduleTurn));
  } else {
    ScheduleTurn();
  }
}

void LogReader::ScheduleTurn() { thread_.Post(IfStillAlive(&LogReader::TakeTurn)); }

void LogReader::TakeTurn() {
  absl::StatusOr<LogScan::Turn> turn = scan_->TakeTurn(*log_);
  if (!turn.ok()) {
    std::exchange(callback_, nullptr)(turn.status());
    return;
  }
  caught_up_at_ = turn->caught_up_at;
  v1::ReadLogsResponse& response = turn->response;
  // The first response is sent even if it is empty, since it holds the job's id and a cursor.
  if (answered_ && !response.end() && response.chunks().empty() && response.warnings().empty()) {
    Continue();
    return;
  }
  answered_ = true;
  std::exchange(callback_, nullptr)(std::move(response));
}

}  // namespace muster
