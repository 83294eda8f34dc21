// What an agent takes on its host before it connects.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/agent/host/cgroup.h"
#include "client/agent/host/devices.h"
#include "client/agent/host/ports.h"
#include "client/agent/slot.h"
#include "client/agent/task/task_context.h"

namespace muster {

class Premises {
 public:
  // Readies the process, takes stock of the host, forks the keepers and reserves the
  // ports. The process must have one thread.
  static absl::StatusOr<std::unique_ptr<Premises>> Take(const AgentPlan& plan);
  // Ends the keepers, which must have no task, and removes the scratch directory.
  ~Premises() { Vacate(); }
  void Vacate();

  // The offer's ports: those of the slots, then the master port.
  std::vector<int> PortNumbers() const;

  // Kills what dead keepers have left, and returns those processes. Call it until
  // there are none.
  std::vector<Process> KillOrphans() const;

  HostFacts facts;
  // Its addresses are empty unless --iface gave one.
  v1::Offer offer;
  std::vector<Slot> slots;
  // In the order of PortNumbers().
  std::vector<HeldPort> ports;
  std::optional<Devices> devices;
  std::optional<OomWitness> oom;
  // Why the host shows no GPUs, if that is a fault.
  absl::Status gpu_fault;

 private:
  Premises() = default;

  absl::Status TakeStock(const AgentPlan& plan);
  absl::Status ChooseSlots(const AgentPlan& plan);
  absl::Status Furnish(const AgentPlan& plan);

  KeeperSettings keeper_settings_;
  Fd scratch_lock_;
};

}  // namespace muster
