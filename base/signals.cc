#include "base/signals.h"

#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

absl::StatusOr<int> ParseSignal(absl::string_view text) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number > 0 && number < NSIG) return number;
  const std::string name = absl::AsciiStrToUpper(text);
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string known = SignalName(signal);
    if (known == name || known == "SIG" + name) return signal;
  }
  return InvalidArgument(Quoted(text), " is not a signal; write it like TERM, SIGUSR1 or 15");
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? absl::StrCat("signal ", signal) : absl::StrCat("SIG", name);
}

}  // namespace muster
