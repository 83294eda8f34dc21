// A host's resources as one job sees them, and its locks on GPUs.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "client/agent/host/inventory.h"
#include "muster/v1/agent.pb.h"

namespace muster {

class Devices {
 public:
  Devices() = default;
  explicit Devices(std::vector<Gpu> gpus) : gpus_(std::move(gpus)) {}

  int count() const { return static_cast<int>(gpus_.size()); }
  // A GPU that another job has locked is busy, even before it is used.
  v1::Inventory Inventory() const;

  // Holds just the GPUs that `placement` names. If another job has one of them, it
  // takes no new one and returns false.
  bool Hold(const v1::Placement& placement);

 private:
  std::vector<Gpu> gpus_;
  // The key is a GPU's UUID.
  std::map<std::string, Fd> locks_;
};

// Returns the most tasks of `shape` that a host with `inventory` could ever run at once.
int MostTasks(const v1::Shape& shape, const v1::Inventory& inventory);

}  // namespace muster
