#include "client/logs/line_format.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// Appends a JSON string, and returns whether it holds the bytes exactly.
bool AppendJsonString(absl::string_view bytes, std::string& json) {
  const auto is_wide = [](unsigned char byte) { return byte >= 0x80; };
  const auto is_plain = [](unsigned char byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
  };
  bool exact = true;
  json += '"';
  while (!bytes.empty()) {
    size_t length = 1;
    if (is_plain(bytes[0])) {
      length = std::find_if_not(bytes.begin(), bytes.end(), is_plain) - bytes.begin();
      json.append(bytes.data(), length);
    } else if (is_wide(bytes[0])) {
      length = std::find_if_not(bytes.begin(), bytes.end(), is_wide) - bytes.begin();
      for (const char letter : Printable(bytes.substr(0, length))) {
        exact &= letter != '\\';
        json.append(letter == '\\' ? 2 : 1, letter);
      }
    } else if (bytes[0] == '"' || bytes[0] == '\\') {
      json += {'\\', bytes[0]};
    } else {
      absl::StrAppendFormat(&json, "\\u%04x", bytes[0]);
    }
    bytes.remove_prefix(length);
  }
  json += '"';
  return exact;
}

}  // namespace

absl::string_view StreamName(v1::LogChunk::Stream stream) {
  return stream == v1::LogChunk::STDERR ? "stderr" : "stdout";
}

std::string LinePrefix(absl::string_view tasks, bool colour) {
  if (!colour) return absl::StrCat("[", tasks, "] ");
  // No red, which reads as an error. Neighbouring indices get neighbouring entries.
  constexpr std::array kColours = {36, 32, 33, 35, 34, 96, 92, 93, 95, 94};
  size_t hash = 0;
  for (const unsigned char letter : tasks) hash += letter;
  return absl::StrCat("\x1b[", kColours[hash % kColours.size()], "m[", tasks, "]\x1b[0m ");
}

std::string LineTime(double time) {
  static const absl::TimeZone kZone = absl::LocalTimeZone();
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3S%Ez ", FromSeconds(time), kZone);
}

std::string JsonLabel(const v1::LogChunk& label) {
  std::string json = absl::StrCat(
      R"({"time":")",
      absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", FromSeconds(label.time()), absl::UTCTimeZone()),
      R"(","task":)");
  AppendJsonString(TaskName(label.task()), json);
  json += R"(,"host":)";
  AppendJsonString(label.host(), json);
  absl::StrAppend(&json, R"(,"attempt":)", label.attempt(), R"(,"stream":")",
                  StreamName(label.stream()), R"(",)");
  return json;
}

void AppendJsonText(absl::string_view bytes, std::string& json) {
  json += R"("text":)";
  if (AppendJsonString(bytes, json)) return;
  absl::StrAppend(&json, R"(,"base64":")", absl::Base64Escape(bytes), "\"");
}

}  // namespace muster
