// The C++ client's calls, each with a check of its answer. workers/client_calls.py has
// the same for Python.

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/client.h"
#include "muster/v1/logs.pb.h"
#include "tools/bench/load/measure.h"
#include "tools/bench/load/modes.h"

namespace muster::bench {
namespace {

using TimedCall = std::function<void()>;

TimedCall BroadcastCall(const Client& client, int bytes) {
  return [&client, value = std::string(bytes, 'v')] { Must(client.Broadcast("key", value)); };
}

TimedCall WaitCall(const Client& client, int bytes) {
  const std::string value(bytes, 'v');
  Must(client.Broadcast("key", value));
  return [&client, value] { CHECK(Must(client.Wait("key")) == value); };
}

TimedCall WaitAllCall(const Client& client, int count) {
  std::vector<std::string> keys;
  std::vector<std::string> values;
  std::vector<v1::Change> changes(count);
  for (int i = 0; i < count; ++i) {
    changes[i].set_key(keys.emplace_back(absl::StrCat("address/", i)));
    changes[i].set_value(values.emplace_back(absl::StrCat("198.18.0.1:", 20000 + i)));
  }
  Must(client.Broadcast(changes));
  return [&client, keys, values] { CHECK(Must(client.WaitAll(keys)) == values); };
}

TimedCall BarrierCall(const Client& client, int /*tasks*/) {
  return [&client] { Must(client.Barrier("round")); };
}

TimedCall SpecCall(const Client& client, int tasks) {
  return
      [&client, tasks] { CHECK_EQ(Must(client.Spec()).spec().roles(0).addresses_size(), tasks); };
}

TimedCall StatusCall(const Client& client, int tasks) {
  return [&client, tasks] { CHECK_EQ(Must(client.GetJob()).tasks_size(), tasks); };
}

TimedCall JobsCall(const Client& client, int jobs) {
  return [&client, jobs] { CHECK_GE(std::ssize(Must(client.ListJobs())), jobs); };
}

TimedCall AwaitEndCall(const Client& client, int /*tasks*/) {
  return [&client] { CHECK(Must(client.AwaitEnd()).has_verdict()); };
}

TimedCall StacksCall(const Client& client, int /*tasks*/) {
  return [&client] {
    const v1::Stacks stacks = Must(client.Stacks());
    CHECK(stacks.unread().empty() && !stacks.groups().empty()) << stacks.DebugString();
  };
}

TimedCall LogsCall(const Client& client, v1::ReadLogsRequest request, int lines) {
  request.set_job(client.caller().job);
  return [&client, request, lines] {
    const auto stream = client.connection()->Open(rpc::kReadLogs);
    stream->Write(request);
    int64_t got = 0;
    for (v1::ReadLogsResponse response; stream->Read(response);) {
      for (const v1::LogChunk& chunk : response.chunks()) {
        got += std::count(chunk.data().begin(), chunk.data().end(), '\n');
      }
    }
    Must(stream->Finish());
    CHECK_EQ(got, lines);
  };
}

TimedCall TailCall(const Client& client, int lines) {
  v1::ReadLogsRequest request;
  request.set_tail(10);
  return LogsCall(client, request, lines);
}

TimedCall GrepCall(const Client& client, int lines) {
  v1::ReadLogsRequest request;
  request.set_grep("step [0-9]*000 ");
  return LogsCall(client, request, lines);
}

}  // namespace

void RunCalls(const Settings& settings) {
  const std::map<std::string, TimedCall (*)(const Client&, int)> calls = {
      {"broadcast", BroadcastCall}, {"wait", WaitCall},    {"wait_all", WaitAllCall},
      {"barrier", BarrierCall},     {"spec", SpecCall},    {"status", StatusCall},
      {"tail", TailCall},           {"grep", GrepCall},    {"jobs", JobsCall},
      {"await_end", AwaitEndCall},  {"stacks", StacksCall}};
  CHECK(calls.contains(settings.Text("call"))) << "no such call";
  const Client client = Must(Client::FromEnvironment());
  const TimedCall call = calls.at(settings.Text("call"))(client, settings.Number("size"));
  PrintFigures({{"time", MedianSeconds(settings.Number("count"), call)}});
}

}  // namespace muster::bench
