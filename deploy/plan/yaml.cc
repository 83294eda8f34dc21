#include "deploy/plan/yaml.h"

#include <sstream>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/mark.h"
#include "yaml-cpp/parser.h"

namespace muster {
namespace {

constexpr int64_t kMostYamlBytes = 64 * kMiB;
constexpr size_t kDeepestYaml = 16;

int64_t MemoryUsedBy(const YamlValue& value) {
  auto bytes = static_cast<int64_t>(sizeof value + value.text.size() + value.key.size());
  for (const YamlValue& item : value.items) bytes += MemoryUsedBy(item);
  return bytes;
}

// Builds the tree from the parser's events, because yaml-cpp's own nodes forget
// how a null was spelled, and keep repeated keys in silence.
class YamlBuilder : public YAML::EventHandler {
 public:
  YamlBuilder(absl::string_view source, absl::string_view file_name)
      : source_(source), file_name_(file_name) {}

  const absl::Status& status() const { return status_; }
  YamlValue TakeRoot() { return std::move(root_); }

  void Fail(int line, absl::string_view message) {
    status_.Update(InvalidArgument(file_name_, ":", line, ": ", message));
  }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // For a missing value the mark is at whatever comes next, perhaps a key.
    const absl::string_view word = WordAt(mark);
    const bool typed = word == "~" || word == "null" || word == "Null" || word == "NULL";
    Add({.form = typed ? YamlValue::kText : YamlValue::kNothing,
         .text = std::string(typed ? word : ""),
         .line = mark.line + 1},
        anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    // A quoted scalar has the tag "!" too, but a typed one is the shell's negation.
    const bool untagged = tag == "?" || (tag == "!" && WordAt(mark) != "!");
    if (!untagged && !absl::StartsWith(tag, "tag:yaml.org")) {
      Fail(mark.line + 1, "YAML reads " + Quoted(tag) + " as a tag; put the value in quotes");
    }
    if (absl::StrContains(text, '\0')) Fail(mark.line + 1, "a value cannot hold a NUL byte");
    Add({.form = YamlValue::kText, .text = text, .line = mark.line + 1}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto named = anchors_.find(anchor);
    if (named == anchors_.end()) Fail(mark.line + 1, "this alias is part of its own value");
    if (status_.ok() && ChargeForCopy(named->second)) Add(named->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(YamlValue::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(YamlValue::kMap, mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  // Returns the first word of the value that starts at `mark`, after any anchor.
  absl::string_view WordAt(const YAML::Mark& mark) const {
    absl::string_view rest = source_.substr(std::min<size_t>(mark.pos, source_.size()));
    const auto word = [&] { return rest.substr(0, rest.find_first_of(" \t\r\n,]}")); };
    if (absl::StartsWith(rest, "&")) {
      rest = absl::StripLeadingAsciiWhitespace(rest.substr(word().size()));
    }
    return word();
  }

  void Open(YamlValue::Form form, const YAML::Mark& mark, YAML::anchor_t anchor) {
    // This stops the parser. From its own limit it takes seconds to unwind.
    if (open_.size() == kDeepestYaml) throw YAML::ParserException(mark, "nested too deeply");
    if (status_.ok()) open_.emplace_back(YamlValue{.form = form, .line = mark.line + 1}, anchor);
  }

  void Close() {
    if (!status_.ok()) return;
    auto [value, anchor] = std::move(open_.back());
    open_.pop_back();
    if (value.form == YamlValue::kMap) value.items = Entries(std::move(value.items));
    Add(std::move(value), anchor);
  }

  bool ChargeForCopy(const YamlValue& copied) {
    if (status_.ok()) Charge(MemoryUsedBy(copied), copied.line, "aliases");
    return status_.ok();
  }

  void Charge(int64_t bytes, int line, absl::string_view what) {
    used_bytes_ += bytes;
    if (used_bytes_ <= kMostYamlBytes) return;
    Fail(line, absl::StrCat(what, " make this file too large; the limit is ",
                            HumanBytes(kMostYamlBytes), " once it is read"));
    // This stops the parser, and the first error stands.
    throw YAML::ParserException(YAML::Mark(), "too large");
  }

  void Add(YamlValue value, YAML::anchor_t anchor) {
    if (!status_.ok()) return;
    Charge(static_cast<int64_t>(sizeof value + value.text.size()), value.line, "too many values");
    if (anchor != YAML::NullAnchor && ChargeForCopy(value)) anchors_[anchor] = value;
    if (!open_.empty()) {
      open_.back().first.items.push_back(std::move(value));
      return;
    }
    if (value.form == YamlValue::kNothing) return;
    if (root_.form != YamlValue::kNothing) {
      Fail(value.line,
           "a second document starts here; check the indentation, and keep one job "
           "in a file");
    }
    root_ = std::move(value);
  }

  // Turns keys and values, which alternate in `items`, into values that hold their keys.
  std::vector<YamlValue> Entries(std::vector<YamlValue> items) {
    std::vector<YamlValue> entries;
    std::vector<YamlValue> merged;
    absl::flat_hash_map<std::string, int> lines;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      YamlValue& value = items[i + 1];
      value.key = items[i].text;
      value.line = items[i].line;
      if (items[i].form != YamlValue::kText) Fail(value.line, "a key must be a word; quote it");
      if (const auto [first, is_new] = lines.emplace(value.key, value.line); !is_new) {
        Fail(value.line,
             absl::StrCat(Quoted(value.key), " is repeated; it is first on line ", first->second));
      }
      if (value.key == "<<" && value.form == YamlValue::kList) {
        merged = std::move(value.items);
      } else {
        (value.key == "<<" ? merged : entries).push_back(std::move(value));
      }
    }
    for (YamlValue& base : merged) {
      if (base.form != YamlValue::kMap) Fail(base.line, "<< takes a map, as in <<: *defaults");
      for (YamlValue& entry : base.items) {
        if (lines.emplace(entry.key, entry.line).second) entries.push_back(std::move(entry));
      }
    }
    return entries;
  }

  absl::string_view source_;
  absl::string_view file_name_;
  absl::Status status_;
  YamlValue root_;
  std::vector<std::pair<YamlValue, YAML::anchor_t>> open_;
  absl::flat_hash_map<YAML::anchor_t, YamlValue> anchors_;
  int64_t used_bytes_ = 0;
};

// Returns advice for the commonest cause of yaml-cpp's error.
std::string SyntaxAdvice(const YAML::Exception& error, absl::string_view source) {
  const std::vector<absl::string_view> lines = absl::StrSplit(source, '\n');
  const absl::string_view line =
      error.mark.line >= 0 && error.mark.line < std::ssize(lines) ? lines[error.mark.line] : "";
  if (absl::StrContains(line.substr(0, line.find_first_not_of(" \t")), '\t')) {
    return "indent with spaces, not tabs";
  }
  if (absl::StartsWith(line, "```")) return "remove the lines with ```";
  if (absl::StrContains(source, "\xC2\xA0")) {
    return "replace the file's no-break spaces with plain ones";
  }
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return "a quote is never closed";
  if (error.msg == YAML::ErrorMsg::INVALID_ESCAPE || absl::StrContains(error.msg, "escape")) {
    return "put text with backslashes in single quotes";
  }
  return "check the indentation, and quote a value that has brackets, braces or ': ' in it";
}

}  // namespace

absl::StatusOr<YamlValue> ParseYaml(const std::string& source, absl::string_view file_name) {
  // yaml-cpp decodes UTF-16 itself. Its positions point into `text` as far as such
  // a file is ASCII. It does not know that a lone CR ends a line.
  const bool wide = absl::StrContains(source, '\0');
  const std::string narrow = absl::StrReplaceAll(
      source, {{"\xEF\xBB\xBF", ""}, {"\xFF\xFE", ""}, {absl::string_view("\0", 1), ""}});
  const std::string text = absl::StrReplaceAll(narrow, {{"\r\n", "\r\n"}, {"\r", "\n"}});
  // It lets a quote stay open if the file ends with a line break, and then takes
  // the rest of the file for the value. A last comment prevents that.
  std::string input = wide ? source : text + (text.ends_with('\n') ? "#" : "\n#");
  if (source.starts_with("\xFF\xFE") && text.ends_with('\n')) input += {'#', '\0'};
  std::istringstream stream(input);
  YamlBuilder builder(text, file_name);
  try {
    YAML::Parser parser(stream);
    // It also finds endless empty documents after some errors, such as a stray comma.
    int documents = 0;
    while (builder.status().ok() && parser.HandleNextDocument(builder)) {
      if (++documents == 100) {
        return InvalidArgument(file_name, " is not YAML; look for a stray ','");
      }
    }
  } catch (const YAML::Exception& error) {
    builder.Fail(error.mark.line + 1,
                 absl::StrCat(Printable(error.msg), "; ", SyntaxAdvice(error, text)));
  }
  RETURN_IF_ERROR(builder.status());
  return builder.TakeRoot();
}

}  // namespace muster
