// The options that choose which output is shown, and how. `logs` and `run` share them.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "base/option.h"
#include "client/logs/renderer.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/logs.pb.h"

namespace muster {

struct ViewOptions {
  // Returns --task, --host, --attempt, --stream, --grep, --prefix and the options of
  // DescribeFormat(), in the group "Output". Their setters write to this object.
  std::vector<Option> Describe();
  // These two are for output that is stored already.
  Option TailOption();
  Option SinceOption();
  // Returns only --timestamps, --fold, --raw and --json.
  std::vector<Option> DescribeFormat();
  // Refuses options that do not go together. Call it after parsing.
  absl::Status Check() const;
  // Also refuses a --task that names no task of the shape, so that a launcher starts nothing.
  absl::Status Check(const v1::Shape& shape) const;

  // Says whether to go on until the job ends. Output that is not followed is folded as a whole, so
  // that the result does not depend on how fast the server sends it.
  void SetFollow(bool follow);

  // The caller sets `job`.
  v1::ReadLogsRequest request;
  RenderOptions render;
  // Whether --stream was given, which `request` does not tell for "both".
  bool stream_given = false;
};

}  // namespace muster
