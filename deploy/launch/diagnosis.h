// What `muster doctor` prints.
#pragma once

#include <string>
#include <vector>

#include "client/report/style.h"
#include "deploy/launch/checkup.h"

namespace muster {

struct Diagnosis {
  // A table with a row for each host, then each fault and warning with its next
  // step. Hosts that have the same one share a line.
  std::string text;
  // Whether a job would fail. A warning does not count.
  bool has_fault = false;
};

Diagnosis Diagnose(const std::vector<Checkup>& hosts, const Style& style);

}  // namespace muster
