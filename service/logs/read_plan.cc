#include "service/logs/read_plan.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace muster {

ReadPlan::ReadPlan(const LogQuery& query, const JobLog::Snapshot& snapshot,
                   std::vector<JobLog::LastRecord> last_records, int64_t until)
    : query_(query),
      file_end_(snapshot.file_end),
      until_(until),
      last_records_(std::move(last_records)),
      scan_from_(file_end_) {}

bool ReadPlan::Advance(LogView& view) {
  const bool tail = query_.request.has_tail();
  while (!walks_.empty() || next_stream_ < last_records_.size()) {
    if (!listing_ && !tail) break;
    if (view.budget_exhausted()) return false;
    if (walks_.empty()) {
      BeginTask(view);
      continue;
    }
    const auto walk = std::max_element(walks_.begin(), walks_.end(), [](auto& left, auto& right) {
      return left.record.links.serial < right.record.links.serial;
    });
    const bool counted = tail && walk->record.links.serial <= until_;
    bool further = !counted || lines_wanted_ > 0 || walk->in_line;
    if (further) List(walk->record.position);
    if (further && counted) further = CountLines(view, *walk);
    if (!further || !MoveTo(view, *walk, walk->record.links.previous)) walks_.erase(walk);
  }
  if (!listing_ && !tail) scan_from_ = LogFile::kStart;
  last_records_ = {};
  walks_ = {};
  std::sort(positions_.begin(), positions_.end(), std::greater());
  return true;
}

void ReadPlan::BeginTask(LogView& view) {
  lines_wanted_ = query_.request.tail();
  const StreamKey& task = last_records_[next_stream_].key;
  for (; next_stream_ < last_records_.size(); ++next_stream_) {
    const JobLog::LastRecord& last = last_records_[next_stream_];
    if (last.key.role != task.role || last.key.index != task.index) break;
    Walk walk = {.key = last.key};
    if (MoveTo(view, walk, last.position)) walks_.push_back(std::move(walk));
  }
}

bool ReadPlan::MoveTo(LogView& view, Walk& walk, int64_t position) {
  if (position == 0) return false;
  if (view.ReadHead(position, walk.record)) {
    // A mark without data has the server's time, which says nothing of the rest.
    return walk.record.data_size == 0 || walk.record.chunk.time() >= query_.request.since();
  }
  // The chain is broken. A tail ends here, and any other read goes by the file.
  if (!query_.request.has_tail()) {
    listing_ = false;
  } else if (position < kInMemory) {
    view.Warn(position);
  }
  return false;
}

bool ReadPlan::CountLines(LogView& view, Walk& walk) {
  Start& start = starts_[walk.key] = {.serial = walk.record.links.serial};
  if (!view.ReadData(walk.record)) return true;
  query_.Grep(view, walk.record);
  const std::string& data = walk.record.chunk.data();
  const auto take_line = [&] {
    if (lines_wanted_ == 0) return false;
    --lines_wanted_;
    // What a pattern leaves are whole lines, with no beginning to look for.
    walk.in_line = !query_.filter;
    return true;
  };
  if (data.empty()) return true;
  if (!walk.seen_data && data.back() != '\n') take_line();
  walk.seen_data = true;
  for (size_t end = data.size();
       end > 0 && (end = data.rfind('\n', end - 1)) != std::string::npos;) {
    if (take_line()) continue;
    start.skip = end + 1;
    return false;
  }
  return true;
}

void ReadPlan::List(int64_t position) {
  constexpr size_t kMaxListed = 1 << 18;
  if (position >= file_end_) return;
  scan_from_ = std::min(scan_from_, position);
  if (listing_) positions_.push_back(position);
  if (positions_.size() > kMaxListed) {
    listing_ = false;
    positions_ = std::vector<int64_t>();
  }
}

int64_t ReadPlan::Skip(int64_t position) {
  if (!listing_) return std::max(position, scan_from_);
  while (!positions_.empty() && positions_.back() < position) positions_.pop_back();
  return positions_.empty() ? std::max(position, file_end_) : positions_.back();
}

const ReadPlan::Start* ReadPlan::StartOf(const StreamKey& key) const {
  const auto start = starts_.find(key);
  return start == starts_.end() ? nullptr : &start->second;
}

}  // namespace muster
