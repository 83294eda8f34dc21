// What the Printer shows of lines that are not finished: prompts and bars.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/logs/printer.h"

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

// The end of `text`, where the cursor is, in about `columns` bytes.
std::string EndOfText(absl::string_view text, size_t columns) {
  if (text.size() <= columns) return std::string(text);
  text.remove_prefix(text.size() - columns + 3);
  while (!text.empty() && (text[0] & 0xc0) == 0x80) text.remove_prefix(1);
  return absl::StrCat("...", text);
}

}  // namespace

void Printer::DrawLiveRows(Screen& screen) {
  if (!screen.live()) return;
  const Screen::Size size = screen.size();
  std::vector<std::string> rows;
  std::vector<std::string> prompts;
  size_t hidden = 0;
  int examined = 0;
  for (const auto& [key, source] : unfinished_) {
    if (++examined > kMostExamined) break;
    if (source->screen != &screen || !HasLiveRows(*source) || source->spilled) continue;
    const bool bar = source->splitter.is_bar();
    if (!bar && now_ - source->begun_at < kSettleTime) continue;
    if (rows.size() + prompts.size() >= std::max<size_t>(size.rows / 2, 1)) {
      ++hidden;
      continue;
    }
    // The length of an uncoloured prefix, or a little more.
    const size_t used = key.role.size() + 12 + (options_.timestamps ? 30 : 0);
    const std::string text =
        bar ? source->splitter.Frame().substr(0, 8 * size.columns)
            : EndOfText(source->splitter.text(), std::max(size.columns, used + 16) - used);
    if (text.empty()) continue;
    const bool styled = absl::StrContains(text, '\x1b');
    (bar ? rows : prompts).push_back(absl::StrCat(source->prefix, text, styled ? "\x1b[0m" : ""));
    if (!bar) prompt_ = key;
  }
  if (examined > kMostExamined && hidden > 0) hidden += unfinished_.size() - kMostExamined;
  if (hidden > 0) {
    rows.push_back(absl::StrCat("... and ", Plural(static_cast<int64_t>(hidden), "more line")));
  }
  if (&screen == &err() && !progress_.empty()) rows.push_back(progress_);
  // Last, so that what the user types appears after its prompt.
  rows.insert(rows.end(), prompts.begin(), prompts.end());
  screen.Draw(std::move(rows));
}

void Printer::ShowWaitingLines() {
  std::vector<Source*> waiting;
  int examined = 0;
  for (const auto& [key, source] : unfinished_) {
    if (++examined > kMostExamined) break;
    if (HasLiveRows(*source)) continue;
    const absl::Duration idle = now_ - source->fed_at;
    const double time = source->label.time() + absl::ToDoubleSeconds(idle);
    if (!source->splitter.is_bar()) {
      waiting.push_back(source);
    } else if (idle >= kPromptWait && time >= source->next_frame_time) {
      const std::string frame = source->splitter.Frame();
      if (!frame.empty()) ShowFrame(*source, frame, time);
    }
  }
  if (options_.format == RenderOptions::kText) ShowOneOf(waiting);
}

// Only one line can be open, and it is broken if another is finished first. So
// that risk is taken late, except for a prompt that waits alone.
void Printer::ShowOneOf(const std::vector<Source*>& waiting) {
  const bool alone = waiting.size() == 1;
  const bool silence = now_ - written_at_ >= kOtherTextWait;
  for (Source* source : waiting) {
    const std::string& text = source->splitter.text();
    // A program that buffers its output has merely stopped at the end of a block.
    const bool deliberate = source->label.offset() % kStdioBlock != 0;
    const bool due = LooksLikePrompt(text)
                         ? silence || (alone && now_ - source->fed_at >= kPromptWait)
                         : silence && alone;
    if (!source->screen->IsOpenFor(source) && !(deliberate && due)) continue;
    if (source->shown < text.size()) ShowUnfinished(*source);
    return;
  }
}

void Printer::NoteTypedLine() {
  out_.Abandon();
  err().Abandon();
  if (!prompt_) return;
  if (const auto entry = unfinished_.find(*prompt_); entry != unfinished_.end()) {
    Forget(*entry->second);
    unfinished_.erase(entry);
  }
}

}  // namespace muster
