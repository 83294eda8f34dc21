#include "base/units.h"

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  absl::Duration duration;
  double number = 0;
  absl::string_view days = text;
  bool valid = true;
  if (absl::SimpleAtod(text, &number)) {
    duration = absl::Seconds(number);
  } else if (absl::ConsumeSuffix(&days, "d") && absl::SimpleAtod(days, &number)) {
    duration = absl::Hours(24) * number;
  } else {
    valid = absl::ParseDuration(text, &duration);
  }
  if (!valid || duration < absl::ZeroDuration() || duration == absl::InfiniteDuration()) {
    return InvalidArgument(Quoted(text), " is not a duration; write it like 500ms, 30s, 10m or 2h");
  }
  return duration;
}

std::string HumanDuration(absl::Duration duration) {
  const double seconds = absl::ToDoubleSeconds(duration);
  if (seconds > 0 && seconds < 0.9995) return absl::StrFormat("%.0fms", seconds * 1000);
  if (seconds < 9.95) return absl::StrFormat("%.2gs", std::max(seconds, 0.0));
  const int64_t whole = std::llround(seconds);
  const auto two_units = [](int64_t large, char large_unit, int64_t small, char small_unit) {
    return small == 0 ? absl::StrFormat("%d%c", large, large_unit)
                      : absl::StrFormat("%d%c%02d%c", large, large_unit, small, small_unit);
  };
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return two_units(whole / 60, 'm', whole % 60, 's');
  if (whole < 86400) return two_units(whole / 3600, 'h', whole / 60 % 60, 'm');
  return two_units(whole / 86400, 'd', whole / 3600 % 24, 'h');
}

absl::StatusOr<int64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view digits = absl::StripSuffix(absl::StripSuffix(lower, "b"), "i");
  const size_t unit = digits.empty() ? std::string::npos : std::string("kmgtp").find(digits.back());
  double scale = 1;
  if (unit != std::string::npos) {
    scale = std::pow(1024.0, static_cast<double>(unit + 1));
    digits.remove_suffix(1);
  }
  double number = 0;
  if (!absl::SimpleAtod(digits, &number) || !(number >= 0 && number * scale < 9e18)) {
    return InvalidArgument(Quoted(text), " is not a size; write it like 512M or 8G");
  }
  return static_cast<int64_t>(number * scale);
}

std::string HumanBytes(int64_t bytes) {
  static constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto number = static_cast<double>(bytes);
  size_t unit = 0;
  for (; number >= 1024; ++unit) number /= 1024;
  const std::string digits = absl::StrFormat("%.1f", number);
  return absl::StrCat(absl::StripSuffix(digits, ".0"), " ", kUnits[unit]);
}

}  // namespace muster
