#include "client/agent/health/file_upkeep.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

#include "base/diagnostics.h"
#include "base/status.h"
#include "client/keeper/agent_files.h"

namespace muster {
namespace {

absl::Status RestoreAndTouch(const AgentFiles& files) {
  RETURN_IF_ERROR(RestoreAgentFiles(files));
  for (const std::string& path : {files.scratch_root(), files.ticket_path()}) {
    if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) {
      return ErrnoError("cannot touch ", path);
    }
  }
  return absl::OkStatus();
}

}  // namespace

void FileUpkeep::Start(AgentFiles files) {
  files_ = std::move(files);
  Schedule();
}

void FileUpkeep::Schedule() {
  timer_ = loop_.After(interval_, [this] {
    thread_.Post([this] {
      if (stopped_) return;
      const absl::Status status = RestoreAndTouch(files_);
      // The next task that needs the files reports the error.
      VLOG_IF(1, !status.ok()) << status;
      loop_.Post([this] { Schedule(); });
    });
  });
}

}  // namespace muster
