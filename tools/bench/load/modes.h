// bench_load MODE [NAME=VALUE]...: the benchmarks' programs. Each prints one JSON
// object of figures, or dies with the reason why its result was wrong.
#pragma once

#include <map>
#include <string>

namespace muster::bench {

// The NAME=VALUE arguments. Asking for one that was not given is fatal.
class Settings {
 public:
  Settings(char** first, char** last);
  const std::string& Text(const std::string& name) const;
  int Number(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

// agents= slots= jobs= whole=0|1 hold=0|1
// Simulated agents, each with a connection of its own to MUSTER_TICKET's server,
// are dealt out to the jobs "fleet0", "fleet1"... Times them from a common start
// until each knows its ranks and rank 0's address, and with `whole` every
// address. They then stay until killed; with `hold` their tasks count as running.
// Each time that all have registered again, as after a restart of the server, it prints
// another object, whose time is the reading of CLOCK_MONOTONIC.
void RunFleet(const Settings& settings);

// tasks= slots=
// Takes one job from its first registration to its verdict, on a Core alone.
void RunCoreAlone(const Settings& settings);

// call=broadcast|wait|wait_all|barrier|spec|status|jobs|await_end|stacks|tail|grep size= count=
// The median time of `count` calls to MUSTER_JOB. `size` is the bytes of a value,
// the number of keys, or the tasks, jobs or lines that the answer must hold.
void RunCalls(const Settings& settings);

// tls=0|1 count=
// The median time of a unary gRPC call to a process that only echoes it.
void RunEcho(const Settings& settings);

}  // namespace muster::bench
