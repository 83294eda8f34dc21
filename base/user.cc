#include "base/user.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/getenv.h"
#include "base/run_program.h"
#include "base/text.h"

namespace muster {
namespace {

std::string PrintableUserName(absl::string_view name) {
  // Once it is made printable, this much still fits the protocol's limit.
  constexpr size_t kLongestUserName = 32;
  return Printable(absl::StripAsciiWhitespace(name).substr(0, kLongestUserName));
}

}  // namespace

std::string UserName(uid_t uid) {
  if (uid == 0) return "root";
  std::string number = absl::StrCat(uid);
  const absl::StatusOr<ProgramResult> id = RunProgram({"id", "-nu", number}, absl::Seconds(5));
  return id.ok() && id->wait_status == 0 ? PrintableUserName(id->output) : number;
}

std::string OwnUserName() {
  const std::string name = PrintableUserName(GetEnv("USER"));
  return name.empty() ? UserName(geteuid()) : name;
}

}  // namespace muster
