#include "proto/log_room.h"

#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "absl/strings/str_cat.h"
#include "proto/limits.h"

namespace muster {
namespace {

int64_t BytesOfBlocks(uint64_t blocks, uint64_t block_size) {
  return static_cast<int64_t>(
      std::min(static_cast<double>(blocks) * static_cast<double>(block_size), 0x1p62));
}

// Returns false if there are no quotas of this type, or the file system does not tell, as NFS.
bool GetQuota(int fd, dev_t device, int type, id_t id, dqblk& quota) {
  const auto command = static_cast<int>(QCMD(static_cast<unsigned>(Q_GETQUOTA), type));
  if (syscall(SYS_quotactl_fd, fd, command, id, &quota) == 0) return true;
  // Before Linux 5.14, as on RHEL 8, only the device leads to its quotas.
  if (errno != ENOSYS || major(device) == 0) return false;
  const std::string path = absl::StrCat("/dev/block/", major(device), ":", minor(device));
  return quotactl(command, path.c_str(), static_cast<int>(id), reinterpret_cast<char*>(&quota)) ==
         0;
}

}  // namespace

std::vector<SpaceLimit> SpaceLimitsOf(int fd, const std::string& directory) {
  std::vector<SpaceLimit> limits;
  // ext4 and XFS give a project's quota as the disk's size, but only for a directory. Some file
  // systems give no size, and their writes fail when they are full.
  struct statvfs disk {};
  const bool has_disk = statvfs(directory.c_str(), &disk) == 0 || fstatvfs(fd, &disk) == 0;
  if (has_disk && disk.f_blocks != 0) {
    limits.push_back(
        {BytesOfBlocks(disk.f_blocks, disk.f_frsize), BytesOfBlocks(disk.f_bavail, disk.f_frsize)});
  }
  struct stat file {};
  if (fstat(fd, &file) != 0) return limits;
  for (const int type : {USRQUOTA, GRPQUOTA}) {
    dqblk quota{};
    if (!GetQuota(fd, file.st_dev, type, type == USRQUOTA ? file.st_uid : file.st_gid, quota)) {
      continue;
    }
    for (const uint64_t blocks : {quota.dqb_bsoftlimit, quota.dqb_bhardlimit}) {
      const int64_t size = BytesOfBlocks(blocks, QIF_DQBLKSIZE);
      if (size != 0) limits.push_back({size, size - BytesOfBlocks(quota.dqb_curspace, 1)});
    }
  }
  return limits;
}

int64_t RoomForLogs(const std::vector<SpaceLimit>& limits, int64_t log_size) {
  int64_t room = std::numeric_limits<int64_t>::max();
  for (const SpaceLimit& limit : limits) {
    const int64_t floor = std::min(limit.size / 20, 4 * kGiB);
    room = std::min(room, std::max({limit.free - floor, floor / 256 - log_size, int64_t{0}}));
  }
  return room;
}

}  // namespace muster
