#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "glog/logging.h"
#include "tools/bench/load/modes.h"

namespace muster::bench {

Settings::Settings(char** first, char** last) {
  for (; first != last; ++first) values_.insert(absl::StrSplit(*first, absl::MaxSplits('=', 1)));
}

const std::string& Settings::Text(const std::string& name) const {
  CHECK(values_.contains(name)) << "give " << name << "=VALUE";
  return values_.at(name);
}

int Settings::Number(const std::string& name) const {
  int number = 0;
  CHECK(absl::SimpleAtoi(Text(name), &number)) << name << " is not a number";
  return number;
}

}  // namespace muster::bench

namespace {

// glog's type for this function has the attribute in its GNU spelling.
__attribute__((noreturn)) void ExitWithoutCore() { _exit(1); }

}  // namespace

int main(int argc, char** argv) {
  using muster::bench::Settings;
  const std::map<std::string, void (*)(const Settings&)> modes = {
      {"fleet", muster::bench::RunFleet},
      {"core", muster::bench::RunCoreAlone},
      {"calls", muster::bench::RunCalls},
      {"echo", muster::bench::RunEcho}};
  if (argc < 2 || !modes.contains(argv[1])) {
    std::fputs("usage: bench_load fleet|core|calls|echo NAME=VALUE...; see modes.h\n", stderr);
    return 2;
  }
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(argv[0]);
  google::InstallFailureFunction(ExitWithoutCore);
  modes.at(argv[1])(Settings(argv + 2, argv + argc));
  _exit(0);
}
