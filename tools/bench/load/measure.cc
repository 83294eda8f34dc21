#include "tools/bench/load/measure.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/file.h"

namespace muster::bench {
namespace {

double ReadClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(now));
}

}  // namespace

double MonotonicSeconds() { return ReadClock(CLOCK_MONOTONIC); }

double CpuSeconds() { return ReadClock(CLOCK_PROCESS_CPUTIME_ID); }

// getrusage() would count the peak of the program that this process was before.
double PeakResidentBytes() {
  const std::string status = Must(ReadFile("/proc/self/status"));
  const std::string field = "VmHWM:";
  return 1024 * std::strtod(status.c_str() + status.find(field) + field.size(), nullptr);
}

double MedianSeconds(int count, const std::function<void()>& call) {
  for (int i = 0; i <= count / 10; ++i) call();
  std::vector<double> times(count);
  for (double& time : times) {
    const double start = MonotonicSeconds();
    call();
    time = MonotonicSeconds() - start;
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void PrintFigures(const std::map<std::string, double>& figures) {
  const auto format = [](std::string* out, const auto& figure) {
    absl::StrAppendFormat(out, "\"%s\": %.9g", figure.first, figure.second);
  };
  Must(WriteAll(STDOUT_FILENO, "{" + absl::StrJoin(figures, ", ", format) + "}\n"));
}

void ForkHelper(const std::function<void()>& body) {
  std::signal(SIGCHLD, [](int) { _exit(1); });
  const pid_t parent = getpid();
  const pid_t child = fork();
  PCHECK(child >= 0);
  if (child > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) body();
  _exit(1);
}

}  // namespace muster::bench
