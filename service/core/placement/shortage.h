// Why a role cannot be placed, in words.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "service/core/placement/ledger.h"

namespace muster::placement {

// Returns RESOURCE_EXHAUSTED with what the role asked for, then `obstacle`, such as "there is
// room for 5", then what each host has free.
absl::Status Shortage(const v1::Shape& shape, Offers offers, int role, absl::string_view obstacle);

}  // namespace muster::placement
