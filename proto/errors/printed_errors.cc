#include "proto/errors/printed_errors.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {
namespace {

using View = absl::string_view;
using Views = std::vector<View>;

constexpr View kTracebackHeader = "Traceback (most recent call last)";
constexpr View kFrameStart = "  File \"";
constexpr size_t kLongestErrorLine = 400;
// TensorFlow's messages hold a whole stack, and end with the reason.
constexpr size_t kMostMessageLines = 200;
constexpr size_t kMostNativeLines = 12;
constexpr size_t kQuotedMessageLines = 4;
constexpr int kMostNamedRanks = 16;
// The lines of one message are printed within this time.
constexpr absl::Duration kMessageTime = absl::Seconds(1);

std::string ShortLine(View line) {
  line = absl::StripTrailingAsciiWhitespace(line);
  std::string text = Printable(line.substr(0, 2 * kLongestErrorLine));
  if (text.size() <= kLongestErrorLine) return text;
  size_t end = kLongestErrorLine;
  while (!StartsCharacter(text[end])) --end;
  return text.substr(0, end) + "...";
}

// Joins as many of the last lines as an excerpt may hold.
std::string Excerpt(const Views& lines) {
  std::string text;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    const std::string shown = ShortLine(*line);
    if (text.size() + shown.size() >= kMaxTailBytes) break;
    if (!shown.empty()) text.insert(0, shown + "\n");
  }
  return text;
}

// Returns the "[rank2]:" at the start of the line, or nothing.
View RankPrefix(View line) {
  if (!absl::StartsWith(line, "[rank")) return {};
  const size_t end = line.find_first_not_of("0123456789", 5);
  return end != View::npos && absl::StartsWith(line.substr(end), "]:") ? line.substr(0, end + 2)
                                                                       : View();
}

// Whether the text begins like `shape`, in which 9 stands for any digit.
bool HasShape(View text, View shape) {
  return text.size() >= shape.size() &&
         std::ranges::equal(text.substr(0, shape.size()), shape, [](char c, char wanted) {
           return wanted == '9' ? absl::ascii_isdigit(c) : c == wanted;
         });
}

// Returns the letter of the severity if the line begins a record of c10's, Abseil's or TensorFlow's
// log. It returns '?' for another line that begins with a date, and 0 for the rest.
char LogSeverity(View line) {
  line.remove_prefix(RankPrefix(line).size());
  if (HasShape(line, "9999-99-99 99:99:99.999999: ") && line.size() > 28) return line[28];
  const bool bracket = absl::ConsumePrefix(&line, "[");
  if (HasShape(line, "9999-99-99")) return '?';
  if (line.empty() || !absl::StrContains("IWEF", line[0])) return 0;
  const View rest = line.substr(1);
  const bool is_record = HasShape(rest, "9999 99:") || HasShape(rest, "999 99:") ||
                         (bracket && absl::StartsWith(rest, " "));
  return is_record ? line[0] : '\0';
}

// Returns the text of a log record without its time and place. Another line stays whole.
View WithoutLogPrefix(View line) {
  if (LogSeverity(line) == 0) return absl::StripLeadingAsciiWhitespace(line);
  const size_t end = line.find("] ", RankPrefix(line).size());
  return end == View::npos ? line : line.substr(end + 2);
}

// Returns the name that begins a line such as "ValueError: bad batch", or nothing.
View ExceptionName(View line) {
  line = absl::StripTrailingAsciiWhitespace(line);
  const auto in_name = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_.<>", c);
  };
  const size_t end = std::ranges::find_if_not(line, in_name) - line.begin();
  const bool is_name =
      end > 0 && !absl::ascii_isdigit(line[0]) && (end == line.size() || line[end] == ':');
  return is_name ? line.substr(0, end) : View();
}

bool IsBlank(View line) { return absl::StripAsciiWhitespace(line).empty(); }

bool IsNativeFrame(View line) {
  return absl::StartsWith(line, "frame #") || absl::StartsWith(line, "Exception raised from ");
}

void AddNamedRanks(View text, View before_rank, v1::TaskError& error) {
  if (before_rank.empty()) return;
  for (size_t at = 0; (at = text.find(before_rank)) != View::npos;) {
    text.remove_prefix(at + before_rank.size());
    int rank = 0;
    if (absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &rank) &&
        error.named_ranks_size() < kMostNamedRanks) {
      error.add_named_ranks(rank);
    }
  }
}

// Reads the lines from first to last, each a bounded number of times.
class ErrorReader {
 public:
  ErrorReader(const PrintedText& printed, const UserPatterns& user_patterns)
      : times_(printed.times),
        lines_(absl::StrSplit(printed.text, '\n')),
        patterns_(PatternsIn(printed.text, user_patterns)) {}

  std::vector<PrintedError> ReadAll() {
    std::vector<PrintedError> errors;
    while (next_ < lines_.size()) {
      const absl::Time at = TimeOf(next_);
      std::optional<PrintedError> error = IsHeader(lines_[next_]) ? ReadChain() : ReadMessage();
      if (!error) continue;
      error->at = at;
      errors.push_back(*std::move(error));
    }
    return errors;
  }

 private:
  struct Traceback {
    // These hold its lines without their prefix. The frames begin with the header.
    Views frames;
    Views message;
    View outermost_frame;
    View innermost_frame;
    View rank_prefix;
  };

  // A progress bar may stand before the header. torchrun's table of failures quotes one.
  static bool IsHeader(View line) {
    return absl::StrContains(line, kTracebackHeader) && !absl::StrContains(line, "traceback : ");
  }

  absl::Time TimeOf(size_t line) const {
    if (times_.empty()) return absl::UnixEpoch();
    const auto after = times_.upper_bound(line);
    return (after == times_.begin() ? after : std::prev(after))->second;
  }

  // Whether the next line may belong to the message that began in line `first`.
  bool MessageGoesOn(size_t first) const {
    if (next_ == lines_.size() || TimeOf(next_) - TimeOf(first) > kMessageTime) return false;
    const View line = lines_[next_];
    return !IsHeader(line) && LogSeverity(line) == 0 && !absl::StrContains(line, "NCCL WARN") &&
           !absl::StartsWith(line, "terminate called") &&
           !absl::StartsWith(line, "Fatal Python error") &&
           !absl::StartsWith(line, "Terminating process");
  }

  // Sets the kind, the traits and the ranks by the first pattern that `message` matches. Returns
  // the line that has the pattern, or nothing if none matches.
  View Classify(const Views& message, View innermost_frame, PrintedError& found) const {
    if (patterns_.empty()) return {};
    const std::string text = absl::StrJoin(message, "\n");
    for (const ErrorPattern& pattern : patterns_) {
      const auto line = std::ranges::find_if(
          message, [&](View one) { return absl::StrContains(one, pattern.text); });
      if (line == message.end()) continue;
      if (pattern.Has(ErrorPattern::kGeneric) && !IsFromCollectiveLibrary(text, innermost_frame)) {
        continue;
      }
      found.error.set_kind(pattern.kind);
      found.traits = pattern.traits;
      AddNamedRanks(text, pattern.before_rank, found.error);
      // The reason may stand at the end of a line that is too long to quote.
      const size_t at = line->find(pattern.text);
      return at > kLongestErrorLine * 2 / 3 ? line->substr(at) : *line;
    }
    return {};
  }

  // Reads one traceback, from its header to the end of its message.
  Traceback ReadTraceback() {
    Traceback traceback{.frames = {"Traceback (most recent call last):"}};
    // Every line may have a prefix, which is as wide as that of the first frame.
    size_t margin = 0;
    if (++next_ < lines_.size() && absl::StrContains(lines_[next_], kFrameStart)) {
      margin = lines_[next_].find(kFrameStart);
      traceback.rank_prefix = RankPrefix(lines_[next_]);
    }
    const auto body = [&] { return lines_[next_].substr(std::min(margin, lines_[next_].size())); };
    const auto is_foreign = [&] {
      return !IsBlank(lines_[next_]) && RankPrefix(lines_[next_]) != traceback.rank_prefix;
    };
    for (; next_ < lines_.size() && !IsHeader(lines_[next_]); ++next_) {
      if (is_foreign()) continue;
      if (!ExceptionName(body()).empty()) break;
      traceback.frames.push_back(body());
      if (!absl::StartsWith(body(), kFrameStart)) continue;
      if (traceback.outermost_frame.empty()) traceback.outermost_frame = body();
      traceback.innermost_frame = body();
    }
    if (next_ == lines_.size() || IsHeader(lines_[next_])) return traceback;
    const size_t first = next_;
    do {
      if (!IsBlank(body()) && !IsNativeFrame(body())) traceback.message.push_back(body());
      ++next_;
    } while (next_ - first < kMostMessageLines && MessageGoesOn(first) && !is_foreign());
    return traceback;
  }

  // Reads a traceback and those that are chained to it. The first exception is the cause, and one
  // that was raised `from` it only wraps it.
  std::optional<PrintedError> ReadChain() {
    const View before = next_ > 0 ? lines_[next_ - 1] : View();
    const bool ignored = absl::StrContains(before, "Exception ignored") ||
                         absl::StrContains(before, "Error in atexit");
    PrintedError found;
    found.error.set_kind(v1::TaskError::OWN);
    Views quoted;
    for (bool is_cause = true, linked = true; linked;) {
      Traceback traceback = ReadTraceback();
      Views& message = traceback.message;
      if (message.empty()) break;
      const View link = message.back();
      const bool during = absl::StartsWith(link, "During handling of the above exception");
      const bool wrapped = absl::StartsWith(link, "The above exception was the direct cause");
      linked = (during || wrapped) && next_ < lines_.size() && IsHeader(lines_[next_]);
      if (during || wrapped) message.pop_back();

      View matched;
      if (is_cause && found.error.kind() == v1::TaskError::OWN && found.traits == 0) {
        matched = Classify(message, traceback.innermost_frame, found);
      }
      if (found.error.message().empty() || !matched.empty()) {
        found.error.set_message(ShortLine(matched.empty() ? message[0] : matched));
      }
      is_cause = is_cause && wrapped;
      const View top = traceback.outermost_frame;
      found.reaches_top = top.empty() || absl::EndsWith(top, "in <module>") ||
                          absl::EndsWith(top, "in _run_module_as_main") ||
                          absl::EndsWith(top, "in _bootstrap") || absl::EndsWith(top, "in _wrap");
      found.rank_prefix = std::string(traceback.rank_prefix);

      if (message.size() > kQuotedMessageLines) {
        message.erase(message.begin() + 1, message.end() - (kQuotedMessageLines - 1));
      }
      quoted.insert(quoted.end(), traceback.frames.begin(), traceback.frames.end());
      quoted.insert(quoted.end(), message.begin(), message.end());
      if (linked) quoted.push_back(link);
      // A DataLoader raises its worker's exception again, and quotes the worker's traceback.
      if (!linked && next_ < lines_.size() &&
          absl::StrContains(lines_[next_], "Original Traceback")) {
        found.error.clear_message();
        linked = true;
      }
    }
    if (ignored || found.error.message().empty()) return std::nullopt;
    found.error.set_caught(!found.reaches_top && found.rank_prefix.empty());
    found.error.set_excerpt(Excerpt(quoted));
    return found;
  }

  // Reads one line, or if it tells of an error, the message that it begins.
  std::optional<PrintedError> ReadMessage() {
    const size_t first = next_++;
    const View line = lines_[first];
    const View name = ExceptionName(line);
    const bool is_exception = name.size() < line.size() && name != "Error" &&
                              (absl::EndsWith(name, "Error") || absl::EndsWith(name, "Exception"));
    const auto in_line = [&](const ErrorPattern& pattern) {
      return absl::StrContains(line, pattern.text);
    };
    if (!is_exception && std::ranges::none_of(patterns_, in_line)) return std::nullopt;

    PrintedError found;
    found.error.set_kind(v1::TaskError::OWN);
    if (Classify({line}, "", found).empty() && !is_exception) return std::nullopt;
    const char severity = LogSeverity(line);
    if (severity == 'I' || severity == 'W' || absl::StrContains(line, "NCCL INFO")) {
      return std::nullopt;
    }
    if (absl::StartsWith(line, "Fatal Python error")) return ReadCrashDump(line, std::move(found));

    Views message = {line};
    while ((found.traits & ErrorPattern::kHostFault) == 0 && message.size() < kMostNativeLines &&
           MessageGoesOn(first) && !IsBlank(lines_[next_]) && !IsNativeFrame(lines_[next_])) {
      message.push_back(lines_[next_++]);
    }
    found.error.clear_named_ranks();
    const View matched = Classify(message, "", found);
    // C++ names the exception's type in one line, and gives its text in the next.
    const bool has_what = absl::StartsWith(matched, "terminate called") && message.size() > 1;
    const View gist = has_what ? message[1] : matched.empty() ? line : matched;
    found.error.set_message(ShortLine(WithoutLogPrefix(gist)));
    found.error.set_caught(found.error.kind() == v1::TaskError::OWN &&
                           (found.traits & (ErrorPattern::kFatal | ErrorPattern::kEcho)) == 0);
    found.error.set_excerpt(Excerpt(message));
    return found;
  }

  // Reads what faulthandler prints after `headline`, and keeps the stack of the thread that
  // crashed.
  PrintedError ReadCrashDump(View headline, PrintedError found) {
    const size_t first = next_ - 1;
    Views quoted = {headline};
    View own_frame;
    for (bool crashed = false; MessageGoesOn(first); ++next_) {
      const View line = lines_[next_];
      if (absl::StartsWith(line, "Extension modules: ")) break;
      if (!absl::StartsWith(line, "  ")) crashed = absl::StartsWith(line, "Current thread ");
      if (!crashed) continue;
      if (quoted.size() < kMostNativeLines) quoted.push_back(line);
      const bool installed =
          absl::StrContains(line, "/lib/python") || absl::StrContains(line, "-packages/");
      if (own_frame.empty() && absl::StartsWith(line, kFrameStart) && !installed) own_frame = line;
    }
    found.error.set_message(ShortLine(absl::StrCat(headline, own_frame.empty() ? "" : ", in ",
                                                   absl::StripLeadingAsciiWhitespace(own_frame))));
    found.error.set_excerpt(Excerpt(quoted));
    return found;
  }

  const std::map<size_t, absl::Time>& times_;
  const Views lines_;
  const std::vector<ErrorPattern> patterns_;
  size_t next_ = 0;
};

}  // namespace

std::vector<PrintedError> FindPrintedErrors(const PrintedText& printed,
                                            const UserPatterns& user_patterns) {
  return ErrorReader(printed, user_patterns).ReadAll();
}

}  // namespace muster
