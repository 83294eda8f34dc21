#include "service/logs/line_filter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"
#include "re2/re2.h"

namespace muster {
namespace {

constexpr size_t kMaxCachedLineBytes = 2 * kKiB;
// A longer line is searched in windows that overlap.
constexpr size_t kGrepWindow = kMiB;
constexpr size_t kGrepOverlap = 64 * kKiB + 2;
constexpr size_t kMaxLinePieces = 1 << 18;

// Returns the pieces of the line that is unfinished where `record` begins, oldest first.
std::vector<LinePiece> EarlierPieces(LogView& view, const LogRecord& record) {
  std::vector<LinePiece> pieces;
  LogRecord earlier;
  int64_t offset = record.chunk.offset();
  for (int64_t position = record.links.previous; position != 0 && pieces.size() < kMaxLinePieces;
       position = earlier.links.previous) {
    if (!view.ReadHead(position, earlier) || earlier.chunk.offset() + earlier.data_size != offset ||
        !view.ReadData(earlier)) {
      break;
    }
    offset = earlier.chunk.offset();
    const size_t from = earlier.chunk.data().rfind('\n') + 1;
    if (from < earlier.chunk.data().size()) pieces.push_back({position, from});
    if (from > 0) break;
  }
  std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

}  // namespace

absl::StatusOr<std::unique_ptr<LineFilter>> LineFilter::Make(const std::string& pattern) {
  std::unique_ptr<LineFilter> filter(new LineFilter);
  filter->pattern_ = std::make_unique<RE2>(pattern, RE2::Quiet);
  // A pattern with \A, \z or a flag that is turned off may match a line differently among others.
  const auto holds = [&](const char* text) { return absl::StrContains(pattern, text); };
  if (!holds("\\A") && !holds("\\z") && !(holds("(?") && holds("-"))) {
    filter->prefilter_ = std::make_unique<RE2>("(?m)" + pattern, RE2::Quiet);
    if (!filter->prefilter_->ok()) filter->prefilter_.reset();
  }
  if (filter->pattern_->ok()) return filter;
  return InvalidArgument(Quoted(pattern), " is not a regular expression in RE2's syntax: ",
                         Printable(filter->pattern_->error().substr(0, 200)));
}

LineFilter::~LineFilter() = default;

bool LineFilter::Matches(absl::string_view line, bool begins, bool ends) const {
  if (ends) line = absl::StripSuffix(line, "\r");
  // A window's outer bytes are only context, so that ^ and $ do not match there.
  return pattern_->Match({line.data(), line.size()}, begins ? 0 : 1, line.size() - (ends ? 0 : 1),
                         RE2::UNANCHORED, nullptr, 0);
}

void LineFilter::KeepMatching(absl::string_view lines, std::string& kept) const {
  // A call to RE2 costs more than a short line does, so most are ruled out in runs.
  constexpr size_t kRunBytes = 2 * kKiB;
  while (!lines.empty()) {
    absl::string_view run =
        lines.substr(0, lines.find('\n', std::min(kRunBytes, lines.size() - 1)) + 1);
    lines.remove_prefix(run.size());
    if (prefilter_ && !absl::StrContains(run, '\r') &&
        !RE2::PartialMatch({run.data(), run.size()}, *prefilter_)) {
      continue;
    }
    while (!run.empty()) {
      const size_t end = run.find('\n');
      if (Matches(run.substr(0, end))) kept.append(run.data(), end + 1);
      run.remove_prefix(end + 1);
    }
  }
}

bool LineFilter::MatchesInPieces(LogView& view, const std::vector<LinePiece>& pieces,
                                 absl::string_view ending) const {
  std::string window;
  bool begins = true;
  LogRecord record;
  for (const LinePiece& piece : pieces) {
    if (!view.ReadHead(piece.position, record) || !view.ReadData(record)) continue;
    window.append(record.chunk.data(), piece.from);
    if (window.size() <= kGrepWindow) continue;
    if (Matches(window, begins, /*ends=*/false)) return true;
    begins = false;
    window.erase(0, window.size() - kGrepOverlap);
  }
  window.append(ending.data(), ending.size());
  return Matches(window, begins);
}

std::vector<LinePiece> LineFilter::Apply(LogView& view, bool last, LogRecord& record) {
  const std::string data = std::exchange(*record.chunk.mutable_data(), {});
  const size_t first_end = data.find('\n');
  if (first_end == std::string::npos && !last) return {};
  std::string& kept = *record.chunk.mutable_data();
  const auto keep = [&](absl::string_view line) {
    kept.append(line.data(), line.size()).push_back('\n');
  };

  // A short line that began in the record before needs no second read of that.
  const absl::string_view ending = absl::string_view(data).substr(0, first_end);
  UnfinishedLine& unfinished = unfinished_[StreamKey(record.chunk)];
  const bool cached = unfinished.position == record.links.previous && record.chunk.dropped() == 0;
  std::vector<LinePiece> pieces;
  if (!cached || Matches(absl::StrCat(unfinished.text, ending))) {
    if (!cached || !unfinished.text.empty()) pieces = EarlierPieces(view, record);
    const bool exists = !pieces.empty() || !data.empty();
    if (exists && MatchesInPieces(view, pieces, ending)) {
      keep(ending);
    } else {
      pieces.clear();
    }
  }
  if (first_end == std::string::npos) return pieces;

  const size_t last_end = data.rfind('\n');
  KeepMatching(absl::string_view(data).substr(first_end + 1, last_end - first_end), kept);
  const absl::string_view rest = absl::string_view(data).substr(last_end + 1);
  if (last && !rest.empty() && Matches(rest)) keep(rest);
  if (rest.size() <= kMaxCachedLineBytes) unfinished = {record.position, std::string(rest)};
  return pieces;
}

}  // namespace muster
