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
  if (!screen.terminal()) return;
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
  Source* waiting = nullptr;
  int count = 0;
  int examined = 0;
  for (const auto& [key, source] : unfinished_) {
    if (++examined > kMostExamined) return;
    if (HasLiveRows(*source)) continue;
    const absl::Duration idle = now_ - source->fed_at;
    const double time = source->label.time() + absl::ToDoubleSeconds(idle);
    if (!source->splitter.is_bar()) {
      waiting = source;
      ++count;
    } else if (idle >= kPromptWait && time >= source->next_frame_time) {
      const std::string frame = source->splitter.Frame();
      if (!frame.empty()) ShowFrame(*source, frame, time);
    }
  }
  // With several, showing one would break it as soon as another is finished.
  if (count != 1 || options_.format != RenderOptions::kText) return;
  const std::string& text = waiting->splitter.text();
  const bool due = LooksLikePrompt(text) ? now_ - waiting->fed_at >= kPromptWait
                                         : now_ - written_at_ >= kOtherTextWait;
  if (waiting->shown < text.size() && (due || waiting->screen->IsOpenFor(waiting))) {
    ShowUnfinished(*waiting);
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
