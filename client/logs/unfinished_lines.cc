#include "client/logs/unfinished_lines.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace muster {
namespace {

// A line that is merely on its way in pieces is finished sooner than this.
constexpr absl::Duration kSettleTime = absl::Milliseconds(40);
// Off a terminal nothing can be taken back, so the waits are longer.
constexpr absl::Duration kPromptWait = absl::Milliseconds(200);
constexpr absl::Duration kOtherTextWait = absl::Seconds(2);
constexpr int64_t kStdioBlock = 4096;
// No more unfinished lines than this are looked at in one refresh.
constexpr int kMostExamined = 256;

bool LooksLikePrompt(absl::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  return !text.empty() && absl::StrContains(":>?)]$#", text.back());
}

// Returns the end of `text`, where the cursor is, in about `columns` bytes.
std::string EndOfText(absl::string_view text, size_t columns) {
  if (text.size() <= columns) return std::string(text);
  text.remove_prefix(text.size() - columns + 3);
  while (!text.empty() && !StartsCharacter(text[0])) text.remove_prefix(1);
  return absl::StrCat("...", text);
}

// Only one line can be open, and it is broken if another is finished first. So that risk is taken
// late, except for a prompt that waits alone.
void ShowOneOf(const std::vector<StreamPrinter*>& waiting, absl::Time now, bool silent) {
  const bool alone = waiting.size() == 1;
  for (StreamPrinter* stream : waiting) {
    // A program that buffers its output has merely stopped at the end of a block.
    const bool deliberate = stream->offset() % kStdioBlock != 0;
    const bool due = LooksLikePrompt(stream->line().text())
                         ? silent || (alone && now - stream->grown_at() >= kPromptWait)
                         : silent && alone;
    if (!stream->screen().IsOpenFor(stream) && !(deliberate && due)) continue;
    if (!stream->all_shown()) stream->ShowUnfinished();
    return;
  }
}

}  // namespace

std::optional<StreamKey> DrawLiveRows(const UnfinishedLines& lines, const std::string& progress,
                                      const RenderOptions& options, absl::Time now,
                                      Screen& screen) {
  if (!screen.live()) return std::nullopt;
  const Style size = screen.size();
  const size_t columns = size.columns;
  std::vector<std::string> rows;
  std::vector<std::string> prompts;
  std::optional<StreamKey> last_prompt;
  int64_t hidden = 0;
  int examined = 0;
  for (const auto& [key, stream] : lines) {
    if (++examined > kMostExamined) break;
    if (&stream->screen() != &screen || !stream->UsesLiveRows() || stream->spilled()) continue;
    const bool bar = stream->line().is_bar();
    if (!bar && now - stream->begun_at() < kSettleTime) continue;
    if (rows.size() + prompts.size() >= std::max<size_t>(size.rows / 2, 1)) {
      ++hidden;
      continue;
    }
    // This is the width of the prefix, or a little more.
    const size_t used = key.role.size() + 12 + (options.timestamps ? 30 : 0);
    const std::string text =
        bar ? stream->line().Frame().substr(0, 8 * columns)
            : EndOfText(stream->line().text(), std::max(columns, used + 16) - used);
    if (text.empty()) continue;
    const bool styled = absl::StrContains(text, '\x1b');
    (bar ? rows : prompts).push_back(absl::StrCat(stream->prefix(), text, styled ? "\x1b[0m" : ""));
    if (!bar) last_prompt = key;
  }
  if (examined > kMostExamined && hidden > 0) hidden += std::ssize(lines) - kMostExamined;
  if (hidden > 0) rows.push_back("... " + AndMore(hidden, "line"));
  if (!progress.empty()) rows.push_back(progress);
  // Prompts come last, so that what the user types appears after one.
  rows.insert(rows.end(), prompts.begin(), prompts.end());
  screen.DrawRows(std::move(rows));
  return last_prompt;
}

void ShowWaitingLines(const UnfinishedLines& lines, const RenderOptions& options, absl::Time now,
                      absl::Duration silence) {
  std::vector<StreamPrinter*> waiting;
  int examined = 0;
  for (const auto& [key, stream] : lines) {
    if (++examined > kMostExamined) break;
    if (stream->UsesLiveRows()) continue;
    if (!stream->line().is_bar()) {
      waiting.push_back(stream);
    } else if (now - stream->grown_at() >= kPromptWait) {
      stream->ShowStillBar(now);
    }
  }
  if (options.format == RenderOptions::kText) ShowOneOf(waiting, now, silence >= kOtherTextWait);
}

}  // namespace muster
