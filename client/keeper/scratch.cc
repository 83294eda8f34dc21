#include "client/keeper/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/diagnostics.h"
#include "base/file.h"
#include "base/getenv.h"
#include "base/status.h"

namespace muster {
namespace {

constexpr int kOpenDirectories = 8;
constexpr int kStayInside = FTW_PHYS | FTW_MOUNT;

int MakeWritable(const char* path, const struct stat* /*status*/, int kind, FTW* /*place*/) {
  if (kind != FTW_D && kind != FTW_DNR) return 0;
  // nftw() does not enter a directory that it could not read when it came to it.
  if (chmod(path, S_IRWXU) == 0 && kind == FTW_DNR &&
      Fd(open(path, O_RDONLY | O_CLOEXEC)).valid()) {
    nftw(path, MakeWritable, kOpenDirectories, kStayInside);
  }
  return 0;
}

int RemoveEntry(const char* path, const struct stat* /*status*/, int /*kind*/, FTW* /*place*/) {
  std::remove(path);
  return 0;
}

int IsSubdirectory(const char* /*path*/, const struct stat* /*status*/, int kind, FTW* place) {
  return (kind == FTW_D || kind == FTW_DNR) && place->level > 0 ? 1 : 0;
}

}  // namespace

std::string PreferredScratchParent() {
  const std::string chosen = GetEnv("TMPDIR");
  return chosen.starts_with('/') ? chosen : "/tmp";
}

absl::StatusOr<std::string> MakeScratchRoot() {
  const std::string preferred = PreferredScratchParent();
  for (const char* parent : {preferred.c_str(), "/tmp", "/var/tmp", "/dev/shm"}) {
    struct statvfs disk {};
    if (statvfs(parent, &disk) != 0 || (disk.f_blocks > 0 && disk.f_bavail == 0)) continue;
    std::string path = absl::StrCat(parent, "/muster-XXXXXX");
    if (mkdtemp(path.data()) != nullptr) return path;
  }
  return absl::UnavailableError(
      "cannot make a scratch directory in /tmp, /var/tmp or /dev/shm; set TMPDIR to a "
      "directory that you can write to");
}

void RemoveScratch(const std::string& path) {
  const auto is_gone = [&] { return rmdir(path.c_str()) == 0 || errno == ENOENT; };
  if (is_gone()) return;
  nftw(path.c_str(), RemoveEntry, kOpenDirectories, kStayInside | FTW_DEPTH);
  if (is_gone()) return;
  // Package caches and unpacked archives leave read-only directories.
  nftw(path.c_str(), MakeWritable, kOpenDirectories, kStayInside);
  nftw(path.c_str(), RemoveEntry, kOpenDirectories, kStayInside | FTW_DEPTH);
  PLOG_IF(WARNING, !is_gone()) << "cannot remove " << path;
}

void RemoveScratchRootIfIdle(const std::string& root) {
  if (nftw(root.c_str(), IsSubdirectory, kOpenDirectories, kStayInside) != 1) RemoveScratch(root);
}

}  // namespace muster
