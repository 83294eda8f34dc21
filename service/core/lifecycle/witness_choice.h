#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/core/attempt/attempt.h"

namespace muster {

// Whether the member's agent pings witnesses, and answers as one.
inline bool CanWitness(const Member& member) {
  return member.record.request().witness().port() != 0;
}

// Chooses the witnesses of an attempt's hosts. The choice bears only on how soon a takeover comes,
// and on whether tasks run on while the server is away. Any choice is safe.
//
// A good witness is not lost along with its host, nor along with the server. So it has another
// address than either, and in the list of hosts it stands far from its host, which keeps it out of
// the same rack.
class WitnessChoice {
 public:
  // Both must outlive it.
  WitnessChoice(const Roster& roster, const Attempt& attempt);

  std::vector<const Member*> For(const Member& member) const;
  // Whether the attempt has too few hosts to be each other's witnesses.
  bool NeedsSpares() const;

 private:
  const Roster& roster_;
  const Attempt& attempt_;
  // One member for each of the attempt's addresses other than the server's, and its place there.
  std::vector<const Member*> ring_;
  absl::flat_hash_map<std::string, size_t> places_;
};

}  // namespace muster
