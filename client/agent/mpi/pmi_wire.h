// The text of PMI-1, the protocol by which MPICH and its family talk to their launcher. Each
// request and each reply is one line of NAME=VALUE fields. Flux's RFC 13 specifies it. Nothing here
// does I/O.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// The sizes that clients are told, in bytes. They are Hydra's, which every client has met.
inline constexpr size_t kPmiMaxNameBytes = 256;
inline constexpr size_t kPmiMaxKeyBytes = 64;
inline constexpr size_t kPmiMaxValueBytes = 1024;
// No request of those sizes comes near this.
inline constexpr size_t kPmiMaxLineBytes = 4096;

struct PmiRequest {
  // These return an empty string, or nothing, if the field is absent or is not a number.
  absl::string_view Text(const std::string& name) const;
  std::optional<int> Number(const std::string& name) const;

  std::string command;
  std::map<std::string, std::string> fields;
};

// `line` has no newline. The fields `value` and `message` run to its end.
absl::StatusOr<PmiRequest> ParsePmiRequest(absl::string_view line);

// Returns the value of PMI_process_mapping for ranks that run on these nodes, such as
// "(vector,(0,2,4))" for four ranks on each of two. Returns nothing if that would not fit in a
// reply; MPICH then compares its ranks' host names.
std::optional<std::string> PmiProcessMapping(const std::vector<int>& node_of_rank);

}  // namespace muster
