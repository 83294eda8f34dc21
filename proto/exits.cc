#include "proto/exits.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/signals.h"
#include "proto/limits.h"

namespace muster {

std::string DescribeUncleanStop(const v1::Exit& exit) {
  constexpr int kCrashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
  if (!exit.induced() || exit.code() == 0) return "";
  if (exit.killed_after_grace()) return "killed after the grace";
  // A shell, and many a handler, answer signal N with the code 128 + N.
  const int signal = exit.code() - kExitSignalBase;
  if (std::ranges::count(kCrashes, signal) > 0) return SignalName(signal) + " while stopping";
  if (signal > 0 && signal < NSIG) return "";
  return absl::StrCat("exited ", exit.code(), " while stopping");
}

}  // namespace muster
