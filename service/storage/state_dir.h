// The private directory in which servers keep their jobs:
//
//   format              the layout's version
//   identity            the standing server's secret, key, certificate and address
//   revoked             the ids of its revoked tickets
//   ticket              its ticket, written once it is ready
//   local-ticket        one for its Unix socket, locked while it runs
//   state.db*           its rows
//   ended-jobs          a cache of ended jobs' ids and names
//   jobs/ID/status      the job's status: a recent one, and then how it ended
//   jobs/ID/log         its output
//   jobs/ID/events      what happened to it, for operators
//   jobs/ID/ticket      for its embedded server's Unix socket, locked while that runs
//   jobs/ID/tcp-ticket  for that server's TCP port, if it has one
//   jobs/ID.removed     the job was removed while its standing server was down
//   on-end/ID.log       what the job's --on-end has printed while nobody was watching
//   runs/, blocks/      what launchers keep: see tools/record/run_records.h
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

class StateDir {
 public:
  // Returns the directory to write to, which it makes if need be. `chosen` is --state-dir. If that
  // is empty, the directory is MUSTER_STATE_DIR, $XDG_STATE_HOME/muster or ~/.local/state/muster.
  // If the user has named none and the home cannot be written, it is in the user's temporary
  // directory.
  static absl::StatusOr<StateDir> Make(const std::string& chosen);
  // Returns the path that Make() tries first, without touching any file.
  static std::string PreferredPath(const std::string& chosen);
  // Makes the one in the user's temporary directory.
  static absl::StatusOr<StateDir> MakeTemporary();
  // Returns the directories to read from: those that Make() could pick, and that exist.
  static absl::StatusOr<std::vector<StateDir>> Existing(const std::string& chosen);

  // The path is absolute.
  const std::string& path() const { return path_; }
  std::string File(absl::string_view name) const;
  std::string JobDir(absl::string_view job_id) const;
  std::string JobFile(absl::string_view job_id, absl::string_view name) const;
  // Replaces File(name), so that the new file survives a power cut.
  absl::Status ReplaceDurably(absl::string_view name, absl::string_view bytes) const;

 private:
  explicit StateDir(std::string path) : path_(std::move(path)) {}
  static absl::StatusOr<StateDir> MakeAt(const std::string& path);

  std::string path_;
};

// Makes /tmp/muster-UID, and checks that it is the user's alone. TMPDIR plays no
// part: it differs from login to login, and later commands must find this.
absl::StatusOr<std::string> MakeUserTempDir();

}  // namespace muster
