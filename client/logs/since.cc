#include "client/logs/since.h"

#include <string>

#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {

absl::StatusOr<absl::Time> ParseSince(absl::string_view text, absl::Time now, absl::TimeZone zone) {
  const absl::CivilDay today = absl::ToCivilDay(now, zone);
  if (text == "now") return now;
  if (text == "today") return absl::FromCivil(today, zone);
  if (text == "yesterday") return absl::FromCivil(today - 1, zone);
  const auto age = ParseDuration(absl::StripSuffix(absl::StripPrefix(text, "-"), " ago"));
  if (age.ok()) return now - *age;

  const std::string time_today = absl::StrCat(absl::FormatCivilTime(today), " ", text);
  for (const absl::string_view date : {text, absl::string_view(time_today)}) {
    for (const char* format : {absl::RFC3339_full, "%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M",
                               "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M", "%Y-%m-%d", "@%s"}) {
      absl::Time time;
      if (!text.empty() && absl::ParseTime(format, date, zone, &time, nullptr)) return time;
    }
  }
  return InvalidArgument(Quoted(text), " is not a time; write it like 10m, 14:30 or ",
                         "'2024-05-01 14:30'");
}

}  // namespace muster
