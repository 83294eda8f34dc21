#include "client/logs/line_format.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/tasks.h"

namespace muster {

absl::string_view StreamName(v1::LogChunk::Stream stream) {
  return stream == v1::LogChunk::STDERR ? "stderr" : "stdout";
}

std::string LineSource(RenderOptions::Prefix prefix, absl::string_view tasks,
                       absl::string_view hosts) {
  if (prefix == RenderOptions::kTask || hosts.empty()) return std::string(tasks);
  return prefix == RenderOptions::kHost ? Printable(hosts)
                                        : absl::StrCat(Printable(hosts), " ", tasks);
}

std::string LinePrefix(absl::string_view tasks, bool colour) {
  if (!colour) return absl::StrCat("[", tasks, "] ");
  // Red is left out, because it reads as an error. Neighbouring indices get neighbouring entries.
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
  return absl::StrCat(
      R"({"time":")",
      absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", FromSeconds(label.time()), absl::UTCTimeZone()),
      R"(","task":)", JsonString(TaskName(label.task())), R"(,"host":)", JsonString(label.host()),
      R"(,"attempt":)", label.attempt(), R"(,"stream":")", StreamName(label.stream()), R"(",)");
}

void AppendJsonText(absl::string_view bytes, std::string& json) {
  json += R"("text":)";
  if (AppendJsonString(bytes, json)) return;
  absl::StrAppend(&json, R"(,"base64":")", absl::Base64Escape(bytes), "\"");
}

}  // namespace muster
