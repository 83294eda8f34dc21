#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file_wait.h"
#include "client/agent/host/devices.h"
#include "client/agent/host/memory.h"
#include "client/agent/host/ports.h"
#include "client/agent/task/task_context.h"
#include "client/keeper/keeper.h"
#include "client/keeper/keeper.pb.h"
#include "client/keeper/process_tree.h"

namespace muster {

// What an agent takes on its host before it connects: a scratch directory, keepers and ports. It
// is not thread-safe.
class HostResources {
 public:
  // Sets the process up, surveys the host, forks the keepers and reserves the ports. The process
  // must have one thread. `on_notice`, if set, is told of a temporary directory that hangs.
  static absl::StatusOr<std::unique_ptr<HostResources>> Acquire(
      const AgentPlan& plan, const std::function<void(const std::string&)>& on_notice = nullptr);
  // Ends the keepers, which must have no task, and gives everything back. Fails if the scratch
  // directory is left behind because its mount hangs.
  absl::Status Release();
  ~HostResources();

  // These two do not block. A task that starts before its files are there makes them itself.
  void ProvideFiles(AgentFiles files);
  void RemoveTaskScratch(std::string path);

  // Kills and reaps the slot's keeper, if it has one. Its pipes stay open.
  void EndKeeper(int slot);
  // Ends the slot's keeper and starts another. The process may have threads.
  absl::Status ReplaceKeeper(int slot);
  // Kills what lost keepers have left, and returns those processes. Call it until there are none.
  std::vector<Process> KillOrphans() const;

  // Fails if the job takes all GPUs, and one of them is unusable or another job's.
  absl::Status CheckAllGpus();

  // Holds each released port again, or another in its place, and returns the numbers of all.
  std::vector<int> RenewPorts(const AgentPlan& plan);
  // Sets `facts.interface` to the interface that has the address.
  void SetAdvertisedAddress(const std::string& address);

  HostFacts facts;
  // Its addresses are empty unless --iface gave one.
  v1::Offer offer;
  // There is one for each slot. A keeper that is gone has pid 0.
  std::vector<Keeper> keepers;
  // These are the slots' ports, and then the master port.
  std::vector<HeldPort> ports;
  Devices devices;
  OomDetector oom;
  // Each task picks its own GPU, so the job holds them all from its start.
  bool takes_all_gpus = false;
  // What the user should know about the host. Each is a sentence that follows the host's name.
  std::vector<std::string> notices;

 private:
  HostResources() = default;

  absl::Status Survey(const AgentPlan& plan);
  absl::Status ChooseSlots(const AgentPlan& plan);
  absl::Status MakeScratch(const AgentPlan& plan,
                           const std::function<void(const std::string&)>& on_notice);
  absl::Status Reserve(const AgentPlan& plan);

  // Says why the host shows no GPUs, if that is known.
  absl::Status gpu_error_;
  KeeperSettings keeper_settings_;
  std::string advertised_address_;
  // Release() shares it with work that may outlive this object.
  std::shared_ptr<AbandonableQueue> file_queue_ = std::make_shared<AbandonableQueue>();
};

}  // namespace muster
