#pragma once

#include <memory>

#include "tools/cli/command.h"
#include "tools/record/run_records.h"

namespace muster {

// Returns `muster run` with the job file's text and the snapshot of an earlier run, if `earlier`
// has them. The caller sets the options and the command.
std::unique_ptr<Command> MakeRunAfter(const RunRecords::Found& earlier);

}  // namespace muster
