// Tells the failure that started a collapse from those that followed it.
#pragma once

#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Parts of Muster's own errors, which a task may print as it dies of them.
inline constexpr char kBarrierBroken[] = " cannot be passed, because ";
inline constexpr char kAttemptOver[] = " of the job is over: ";

// Whether the end of the command's stderr says that it lost a peer.
bool ReportsLostPeer(const v1::Exit& exit);
// Whether it had an error of its own before that. A JAX process that raises one waits for
// its peers on the way out, until they all die with the same words.
bool RaisedFirst(const v1::Exit& exit);

}  // namespace muster
