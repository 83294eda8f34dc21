#include "proto/errors/local_errors.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/match.h"

namespace muster {
namespace {

bool HasAnyPhrase(absl::string_view text, std::initializer_list<absl::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return absl::StrContains(text, phrase); });
}

}  // namespace

bool SaysNoSuchProgram(absl::string_view text) {
  return HasAnyPhrase(text, {"No such file or directory", "not found", "Permission denied",
                             "Not a directory", "Is a directory", "Exec format error"});
}

bool SaysDiskIsFull(absl::string_view text) {
  return HasAnyPhrase(text, {"No space left on device", "Disk quota exceeded"});
}

bool SaysInputIsMissing(absl::string_view text) {
  return HasAnyPhrase(text, {"BdbQuit", "EOF when reading a line"});
}

}  // namespace muster
