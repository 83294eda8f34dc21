// What `muster doctor` prints.
#pragma once

#include <string>
#include <vector>

#include "client/report/style.h"
#include "deploy/launch/doctor/collect.h"

namespace muster {

struct DoctorReport {
  // A table with a row for each host, then each fault and warning with its next
  // step. Hosts that have the same one share a line.
  std::string text;
  // Whether a job would fail. A warning does not count.
  bool has_fault = false;
};

// The job's `frameworks` decide whether closed ephemeral ports are a fault or a warning.
DoctorReport MakeDoctorReport(const std::vector<HostResult>& hosts, const Style& style,
                              const std::vector<std::string>& frameworks = {});

}  // namespace muster
