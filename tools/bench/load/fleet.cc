// The client library blocks, so each agent has a thread. The agents are spread
// over processes of a fixed size, which keeps the generator's cost for each one
// the same in a large fleet, and each process within the usual descriptor limit.

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/getenv.h"
#include "proto/ticket.h"
#include "tools/bench/load/measure.h"
#include "tools/bench/load/modes.h"
#include "tools/bench/load/simulated_agent.h"

namespace muster::bench {
namespace {

constexpr int kAgentsInProcess = 256;
constexpr size_t kStackBytes = size_t{256} << 10;
constexpr absl::Duration kBeatCheckInterval = absl::Milliseconds(100);
// The fleet ends by itself after this long, in case nobody kills it.
constexpr unsigned kLifetimeSeconds = 900;

// What a process tells the first: when it is ready, and each time that all its agents have settled.
// The CPU time and the streams count from its start.
struct Tally {
  double time = 0;
  double cpu = 0;
  int failed_streams = 0;
};

struct Fleet {
  Ticket ticket;
  int agents;
  int slots;
  int jobs;
  bool whole;
  bool hold;
  // Closing it starts all the processes at once.
  Pipe gate = Must(MakePipe());
  Pipe tallies = Must(MakePipe());

  ImaginaryJob JobOf(int agent) const {
    return {absl::StrCat("fleet", agent % jobs), agents / jobs, slots};
  }
  void Tell(const Tally& tally) const {
    PCHECK(write(tallies.write.get(), &tally, sizeof tally) == sizeof tally);
  }
  // Returns the latest time, and the sums, of one tally from each process.
  Tally Hear() const {
    Tally all;
    for (int first = 0; first < agents; first += kAgentsInProcess) {
      Tally one;
      PCHECK(read(tallies.read.get(), &one, sizeof one) == sizeof one);
      all = {std::max(all.time, one.time), all.cpu + one.cpu,
             all.failed_streams + one.failed_streams};
    }
    return all;
  }
};

void UseSmallStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_setattr_default_np(&attributes);
}

[[noreturn]] void RunAgents(Fleet& fleet, int first, int count) {
  fleet.gate.write.Reset();
  UseSmallStacks();
  std::vector<std::string> addresses;
  if (fleet.whole) addresses = fleet.JobOf(0).Addresses();
  std::atomic<int> settled = 0;
  std::atomic<int> failed_streams = 0;
  const auto on_settled = [&](int failed) {
    failed_streams += failed;
    if (++settled % count != 0) return;
    fleet.Tell({MonotonicSeconds(), CpuSeconds(), failed_streams});
  };
  std::latch started(1);
  std::deque<SimulatedAgent> agents;
  std::vector<std::jthread> threads;
  for (int i = first; i < first + count; ++i) {
    SimulatedAgent* agent =
        &agents.emplace_back(fleet.ticket, fleet.JobOf(i), i / fleet.jobs, addresses, fleet.hold);
    threads.emplace_back([&, agent] {
      started.wait();
      agent->Run(on_settled);
    });
  }
  fleet.Tell({.cpu = CpuSeconds()});
  Must(ReadAll(fleet.gate.read.get(), 1));
  started.count_down();
  while (true) {
    absl::SleepFor(kBeatCheckInterval);
    const absl::Time now = MonotonicNow();
    for (SimulatedAgent& agent : agents) agent.Beat(now);
  }
}

}  // namespace

void RunFleet(const Settings& settings) {
  alarm(kLifetimeSeconds);
  Fleet fleet{Must(ReadTicket(GetEnv("MUSTER_TICKET"))),
              settings.Number("agents"),
              settings.Number("slots"),
              settings.Number("jobs"),
              settings.Number("whole") != 0,
              settings.Number("hold") != 0};
  CHECK_EQ(fleet.agents % fleet.jobs, 0) << "each job needs as many agents as the others";
  for (int first = 0; first < fleet.agents; first += kAgentsInProcess) {
    ForkHelper([&] { RunAgents(fleet, first, std::min(kAgentsInProcess, fleet.agents - first)); });
  }
  Tally before = fleet.Hear();
  const double start = MonotonicSeconds();
  fleet.gate.write.Reset();
  for (bool gathering = true;; gathering = false) {
    const Tally after = fleet.Hear();
    PrintFigures({{"time", gathering ? after.time - start : after.time},
                  {"clients' CPU", after.cpu - before.cpu},
                  {"reconnects", after.failed_streams - before.failed_streams}});
    before = after;
  }
}

}  // namespace muster::bench
