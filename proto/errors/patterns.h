// What the messages of training libraries mean. It is all in one table, in patterns.cc.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Parts of Muster's own errors, which a task may print as it dies of them.
inline constexpr char kBarrierBroken[] = " cannot be passed, because ";
inline constexpr char kAttemptOver[] = " of the job is over: ";

// The patterns that a job adds: a text, and the v1::TaskError::Kind of an error that has it.
using UserPatterns = google::protobuf::Map<std::string, v1::TaskError::Kind>;

struct ErrorPattern {
  enum Trait {
    // Any program may say this. It counts only in an error that a collective library raised.
    kGeneric = 1,
    // The process cannot go on after it.
    kFatal = 2,
    // It only follows from an earlier error, if the output has one.
    kEcho = 4,
    // A launcher inside the task says it, so the output mixes that of several workers.
    kFromLauncher = 8,
    // It is no error, but tells of a fault of this host.
    kHostFault = 16,
  };

  bool Has(Trait trait) const { return (traits & trait) != 0; }

  absl::string_view text;
  v1::TaskError::Kind kind = v1::TaskError::OWN;
  int traits = 0;
  // The number after this text is the rank of a task that the error says is missing.
  absl::string_view before_rank = {};
};

// Returns the patterns that occur in `output`. Where several match one error, the first applies:
// the user's come first, the longest of them foremost. They refer to the texts in `user_patterns`.
std::vector<ErrorPattern> PatternsIn(absl::string_view output, const UserPatterns& user_patterns);

// Whether an error's message, or the frame that raised it, belongs to a collective library.
bool IsFromCollectiveLibrary(absl::string_view message, absl::string_view innermost_frame);

}  // namespace muster
