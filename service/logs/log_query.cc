#include "service/logs/log_query.h"

#include <algorithm>

#include "proto/tasks.h"

namespace muster {

bool LogQuery::Selects(const StreamKey& key, const std::string& host) const {
  const auto& hosts = request.hosts();
  return (!request.has_attempt() || request.attempt() == key.attempt) &&
         (!request.has_stream() || request.stream() == key.stream) &&
         (request.tasks().empty() || Matches(request.tasks(), MakeTaskId(key.role, key.index))) &&
         (hosts.empty() || std::find(hosts.begin(), hosts.end(), host) != hosts.end());
}

std::vector<LinePiece> LogQuery::Grep(LogView& view, LogRecord& record) const {
  if (!filter) return {};
  return filter->Apply(view, record.chunk.end() || final_records.contains(record.position), record);
}

}  // namespace muster
