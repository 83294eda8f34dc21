#include "service/storage/state_dir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/getenv.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {
namespace {

constexpr char kLayout[] = "muster-state 1";

// Returns nothing if the user has named no directory.
std::string NamedStatePath(const std::string& chosen) {
  const std::string path = chosen.empty() ? GetEnv("MUSTER_STATE_DIR") : chosen;
  std::error_code error;
  return path.empty() ? path : std::filesystem::absolute(path, error).string();
}

// Returns nothing if the variables name no home. It touches no file.
std::string UsualStatePath() {
  const std::string xdg = GetEnv("XDG_STATE_HOME");
  if (absl::StartsWith(xdg, "/")) return xdg + "/muster";
  const std::string home = GetEnv("HOME");
  return absl::StartsWith(home, "/") ? home + "/.local/state/muster" : "";
}

// A home that is missing is not Muster's to make.
std::string UsualStatePathIfAtHome() {
  const bool in_home = !absl::StartsWith(GetEnv("XDG_STATE_HOME"), "/");
  return in_home && access(GetEnv("HOME").c_str(), X_OK) != 0 ? "" : UsualStatePath();
}

std::string UserTempPath() { return absl::StrCat("/tmp/muster-", geteuid()); }

// Anyone can make a directory of that name first.
bool IsOursAlone(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Fails with NOT_FOUND if `path` is not a state directory yet.
absl::Status CheckLayout(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path + "/format", 1024));
  const absl::string_view layout = absl::StripAsciiWhitespace(text);
  if (layout == kLayout) return absl::OkStatus();
  // It is written without fsync, so a power cut can leave it empty.
  if (layout.empty()) return absl::NotFoundError(path + "/format is empty");
  return absl::DataLossError(
      absl::StrCat(path, "/format says ", Quoted(layout), " and this muster reads '", kLayout,
                   "'; use the release that wrote it, or another --state-dir"));
}

absl::Status Unusable(const absl::Status& why) {
  const char* advice =
      absl::IsDataLoss(why) ? "" : "; choose another with --state-dir or MUSTER_STATE_DIR";
  return {why.code(), absl::StrCat("cannot use the state directory: ", why.message(), advice)};
}

}  // namespace

absl::StatusOr<StateDir> StateDir::MakeAt(const std::string& path) {
  const absl::Status layout = CheckLayout(path);
  if (!absl::IsNotFound(layout)) RETURN_IF_ERROR(layout);
  const std::string jobs = path + "/jobs";
  RETURN_IF_ERROR(MakeDirectories(jobs));
  if (access(jobs.c_str(), W_OK) != 0) return ErrnoError("cannot write to ", jobs);
  if (!layout.ok()) RETURN_IF_ERROR(ReplaceFile(path + "/format", absl::StrCat(kLayout, "\n")));
  return StateDir(path);
}

absl::StatusOr<StateDir> StateDir::MakeTemporary() {
  ASSIGN_OR_RETURN(const std::string temp, MakeUserTempDir());
  return MakeAt(temp + "/state");
}

std::string StateDir::PreferredPath(const std::string& chosen) {
  for (const std::string& path : {NamedStatePath(chosen), UsualStatePath()}) {
    if (!path.empty()) return path;
  }
  return UserTempPath();
}

absl::StatusOr<StateDir> StateDir::Make(const std::string& chosen) {
  if (const std::string named = NamedStatePath(chosen); !named.empty()) {
    absl::StatusOr<StateDir> state = MakeAt(named);
    if (!state.ok()) return Unusable(state.status());
    return state;
  }
  if (const std::string usual = UsualStatePathIfAtHome(); !usual.empty()) {
    absl::StatusOr<StateDir> state = MakeAt(usual);
    if (state.ok() || absl::IsDataLoss(state.status())) return state;
    LOG(WARNING) << "using the temporary state directory: " << state.status().message();
  }
  return MakeTemporary();
}

absl::StatusOr<std::vector<StateDir>> StateDir::Existing(const std::string& chosen) {
  std::vector<std::string> paths = {NamedStatePath(chosen)};
  const bool named = !paths[0].empty();
  if (!named) {
    paths[0] = UsualStatePathIfAtHome();
    if (IsOursAlone(UserTempPath())) paths.push_back(UserTempPath() + "/state");
  }
  std::vector<StateDir> found;
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    const absl::Status layout = CheckLayout(path);
    if (absl::IsDataLoss(layout) || (named && !layout.ok() && !absl::IsNotFound(layout))) {
      return Unusable(layout);
    }
    if (access((path + "/jobs").c_str(), R_OK) == 0) found.push_back(StateDir(path));
  }
  return found;
}

std::string StateDir::File(absl::string_view name) const { return absl::StrCat(path_, "/", name); }

std::string StateDir::JobDir(absl::string_view job_id) const {
  return absl::StrCat(path_, "/jobs/", job_id);
}

std::string StateDir::JobFile(absl::string_view job_id, absl::string_view name) const {
  return absl::StrCat(JobDir(job_id), "/", name);
}

absl::Status StateDir::ReplaceDurably(absl::string_view name, absl::string_view bytes) const {
  RETURN_IF_ERROR(ReplaceFile(File(name), bytes, /*sync=*/true));
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(path_, O_RDONLY));
  PLOG_IF(WARNING, fsync(directory.get()) != 0) << "cannot sync " << path_;
  return absl::OkStatus();
}

absl::StatusOr<std::string> MakeUserTempDir() {
  std::string path = UserTempPath();
  RETURN_IF_ERROR(MakeDirectories(path));
  if (IsOursAlone(path)) return path;
  return absl::PermissionDeniedError(
      absl::StrCat(path, " is not a directory of yours alone; remove it, or pass --state-dir"));
}

}  // namespace muster
