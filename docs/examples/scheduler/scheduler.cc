// A toy scheduler that embeds Muster's client. It starts the workers with
// `muster join`, as a real one would on the machines that it has chosen, and
// takes the job's `driver` task itself: it hands out work and collects results.
//
//   scheduler TICKET WORKERS COMMAND...
//
// Worker I finds its input in the key input/I, and sets result/I.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "client/client.h"

namespace {

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << "scheduler: " << status.message() << "\n";
  std::_Exit(1);
}

template <typename T>
T Get(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

pid_t Spawn(std::vector<std::string> words) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  pid_t pid = 0;
  if (const int error = posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ)) {
    Check(absl::ErrnoToStatus(error, "cannot start " + words[0]));
  }
  return pid;
}

// Declares the job, and offers a slot for its driver.
muster::v1::RegisterRequest DriverRegistration(int workers) {
  muster::v1::RegisterRequest request;
  muster::v1::Role& worker = *request.mutable_shape()->add_roles();
  worker.set_name("worker");
  worker.set_count(workers);
  muster::v1::Role& driver = *request.mutable_shape()->add_roles();
  driver.set_name("driver");
  driver.set_count(1);
  request.mutable_offer()->set_name("scheduler");
  // Nobody connects to this driver. One that listens gives its port here.
  request.mutable_offer()->add_slots()->set_role("driver");
  return request;
}

}  // namespace

int main(int argc, char** argv) {
  const int workers = argc > 3 ? std::atoi(argv[2]) : 0;
  if (workers < 1) Check(absl::InvalidArgumentError("usage: scheduler TICKET WORKERS COMMAND..."));
  muster::Client client(Get(muster::ReadTicket(argv[1])), {.job = "scheduled"});
  const std::string job_id = Get(client.Register(DriverRegistration(workers))).job_id();

  std::vector<pid_t> agents;
  for (int i = 0; i < workers; ++i) {
    std::vector<std::string> join = {"muster", "join", "--ticket", argv[1], "--job", job_id};
    join.insert(join.end(), {"--role", "worker=" + std::to_string(workers), "--role", "driver=1"});
    join.insert(join.end(), {"--task", "worker:" + std::to_string(i), "--"});
    join.insert(join.end(), argv + 3, argv + argc);
    agents.push_back(Spawn(join));
  }

  Get(client.AwaitPlacement());
  std::vector<std::string> keys;
  for (int i = 0; i < workers; ++i) {
    Check(client.Broadcast("input/" + std::to_string(i), std::to_string(i + 1)));
    keys.push_back("result/" + std::to_string(i));
  }
  // If a worker fails, this returns at once, and the verdict says why.
  for (const std::string& result : client.WaitAll(keys).value_or(std::vector<std::string>())) {
    std::cout << "result " << result << std::endl;
  }
  Check(client.Leave());

  const muster::v1::Verdict verdict = Get(client.AwaitEnd()).verdict();
  for (const pid_t agent : agents) waitpid(agent, nullptr, 0);
  std::cout << "verdict: " << verdict.summary() << std::endl;
  return verdict.exit_code();
}
