#include "service/logs/read_plan.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace muster {

ReadPlan::ReadPlan(const LogQuery& query, const JobLog::Snapshot& snapshot,
                   std::vector<JobLog::Head> heads, int64_t until)
    : query_(query),
      file_end_(snapshot.file_end),
      until_(until),
      heads_(std::move(heads)),
      scan_from_(file_end_) {}

bool ReadPlan::Advance(LogView& view) {
  const bool tail = query_.request.has_tail();
  while (!walks_.empty() || next_head_ < heads_.size()) {
    if (!listing_ && !tail) break;
    if (view.tired()) return false;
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
  heads_ = {};
  walks_ = {};
  std::sort(positions_.begin(), positions_.end(), std::greater());
  return true;
}

void ReadPlan::BeginTask(LogView& view) {
  lines_wanted_ = query_.request.tail();
  const StreamKey& task = heads_[next_head_].key;
  for (; next_head_ < heads_.size(); ++next_head_) {
    const JobLog::Head& head = heads_[next_head_];
    if (head.key.role != task.role || head.key.index != task.index) break;
    Walk walk = {.key = head.key};
    if (MoveTo(view, walk, head.position)) walks_.push_back(std::move(walk));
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
  if (!std::exchange(walk.seen_data, true) && data.back() != '\n') take_line();
  for (size_t end = data.size();
       end > 0 && (end = data.rfind('\n', end - 1)) != std::string::npos;) {
    if (take_line()) continue;
    start.skip = end + 1;
    return false;
  }
  return true;
}

void ReadPlan::List(int64_t position) {
  constexpr size_t kMostListed = 1 << 18;
  if (position >= file_end_) return;
  scan_from_ = std::min(scan_from_, position);
  if (listing_) positions_.push_back(position);
  if (positions_.size() > kMostListed) {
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
