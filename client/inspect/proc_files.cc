#include "client/inspect/proc_files.h"

#include <sys/syscall.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/process_ids.h"

namespace muster::inspect {
namespace {

std::string ReadThreadFile(pid_t pid, pid_t thread, absl::string_view name) {
  // The file is missing once the thread has ended, which every caller expects.
  return ReadFile(absl::StrCat("/proc/", pid, "/task/", thread, "/", name)).value_or("");
}

std::vector<absl::string_view> SplitFields(absl::string_view text) {
  return absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), ' ', absl::SkipEmpty());
}

uint64_t DecimalOrZero(absl::string_view text) {
  uint64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

uint64_t HexOrZero(absl::string_view text) {
  uint64_t value = 0;
  return absl::SimpleHexAtoi(text, &value) ? value : 0;
}

v1::ThreadStack::State StateOfLetter(char letter) {
  switch (letter) {
    case 'R':
      return v1::ThreadStack::RUNNING;
    case 'S':
    case 'I':
      return v1::ThreadStack::SLEEPING;
    case 'D':
      return v1::ThreadStack::DISK_WAIT;
    case 'T':
    case 't':
      return v1::ThreadStack::STOPPED;
    case 'Z':
    case 'X':
      return v1::ThreadStack::EXITED;
    default:
      return v1::ThreadStack::UNKNOWN;
  }
}

}  // namespace

std::optional<ThreadStat> ReadThreadStat(pid_t pid, pid_t thread) {
  const std::string text = ReadThreadFile(pid, thread, "stat");
  const std::optional<StatLine> line = StatLine::Parse(text);
  if (!line) return std::nullopt;
  constexpr size_t kStartTime = 22, kMapped = 23, kCodeStart = 26, kCodeEnd = 27, kStackStart = 28;
  return ThreadStat{.name = std::string(line->name),
                    .state = StateOfLetter(line->state),
                    .parent = line->parent(),
                    .mapped_bytes = line->Field(kMapped),
                    .program = {line->Field(kStartTime), line->Field(kCodeStart),
                                line->Field(kCodeEnd), line->Field(kStackStart)}};
}

std::optional<KernelEntry> ReadKernelEntry(pid_t pid, pid_t thread) {
  // The file says "running", or has the call's number, its arguments if any, and two registers.
  const std::string text = ReadThreadFile(pid, thread, "syscall");
  const std::vector<absl::string_view> fields = SplitFields(text);
  KernelEntry entry;
  if (fields.size() < 3 || !absl::SimpleAtoi(fields[0], &entry.system_call)) return std::nullopt;
  entry.stack_pointer = HexOrZero(fields[fields.size() - 2]);
  entry.program_counter = HexOrZero(fields.back());
  return entry;
}

std::string SystemCallName(int64_t number) {
  if (number < 0) return "";
#define CALL(name) \
  case SYS_##name: \
    return #name;
  // clang-format off
  switch (number) {
    CALL(accept) CALL(accept4) CALL(clock_nanosleep) CALL(clone) CALL(close) CALL(connect)
    CALL(copy_file_range) CALL(epoll_pwait) CALL(execve) CALL(exit_group) CALL(faccessat)
    CALL(fallocate) CALL(fcntl) CALL(fdatasync) CALL(flock) CALL(fstat) CALL(fsync) CALL(ftruncate)
    CALL(futex) CALL(getdents64) CALL(getrandom) CALL(io_getevents) CALL(io_uring_enter) CALL(ioctl)
    CALL(lseek) CALL(madvise) CALL(mkdirat) CALL(mlock) CALL(mmap) CALL(msgrcv) CALL(msync)
    CALL(munmap) CALL(nanosleep) CALL(newfstatat) CALL(openat) CALL(ppoll) CALL(pread64) CALL(preadv)
    CALL(pselect6) CALL(pwrite64) CALL(pwritev) CALL(read) CALL(readlinkat) CALL(readv)
    CALL(recvfrom) CALL(recvmmsg) CALL(recvmsg) CALL(renameat2) CALL(restart_syscall)
    CALL(rt_sigsuspend) CALL(rt_sigtimedwait) CALL(sched_yield) CALL(semop) CALL(semtimedop)
    CALL(sendfile) CALL(sendmsg) CALL(sendto) CALL(splice) CALL(statfs) CALL(statx) CALL(sync)
    CALL(unlinkat) CALL(wait4) CALL(waitid) CALL(write) CALL(writev)
#ifdef __x86_64__
    CALL(access) CALL(epoll_wait) CALL(lstat) CALL(mkdir) CALL(open) CALL(pause) CALL(poll)
    CALL(readlink) CALL(rename) CALL(select) CALL(stat) CALL(unlink) CALL(vfork)
#endif
    default: return absl::StrCat("system call ", number);
  }
  // clang-format on
#undef CALL
}

std::optional<CpuUse> ReadCpuUse(pid_t pid, pid_t thread) {
  const std::string text = ReadThreadFile(pid, thread, "schedstat");
  const std::vector<absl::string_view> fields = SplitFields(text);
  // A kernel that does not count writes zeros.
  if (fields.size() < 3 || DecimalOrZero(fields[2]) == 0) return std::nullopt;
  return CpuUse{DecimalOrZero(fields[0]), DecimalOrZero(fields[2])};
}

std::vector<Mapping> ReadMappings(pid_t pid) {
  std::vector<Mapping> mappings;
  const std::string text = ReadThreadFile(pid, pid, "maps");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    // A line is "START-END PERMISSIONS OFFSET DEVICE INODE   PATH".
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 5));
    if (fields.size() < 6 || fields[1].size() < 3) continue;
    const std::pair<absl::string_view, absl::string_view> range = absl::StrSplit(fields[0], '-');
    mappings.push_back({.start = HexOrZero(range.first),
                        .end = HexOrZero(range.second),
                        .file_offset = HexOrZero(fields[2]),
                        .executable = fields[1][2] == 'x',
                        .path = std::string(absl::StripLeadingAsciiWhitespace(fields[5]))});
  }
  return mappings;
}

const Mapping* FindMapping(const std::vector<Mapping>& mappings, Address address) {
  const auto found = std::partition_point(mappings.begin(), mappings.end(),
                                          [&](const Mapping& one) { return one.end <= address; });
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

}  // namespace muster::inspect
