#include "client/keeper/file_child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr absl::string_view kEndOfPath("\0", 1);
constexpr absl::string_view kEndOfPaths("\0\0", 2);

[[noreturn]] void RunFileChild(FileChild::Work work, pid_t keeper, int pipe) {
  prctl(PR_SET_NAME, "task-starter");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(kExitGaveUp);
  // A write fails only if the keeper is dead, and then this process is about to be.
  const auto send = [pipe](const auto&... parts) {
    WriteAll(pipe, absl::StrCat(parts...)).IgnoreError();
  };
  const absl::StatusOr<std::string> result = work([&](absl::string_view path) {
    if (!path.empty()) send(path, kEndOfPath);
  });
  const std::string code(1, static_cast<char>(result.status().code()));
  send(kEndOfPath, code, result.ok() ? *result : result.status().message());
  _exit(result.ok() ? 0 : kExitCannotRun);
}

}  // namespace

absl::StatusOr<FileChild> FileChild::Fork(Work work, bool new_group) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  const pid_t keeper = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start a process (see 'ulimit -u')");
  // Both processes make this call, so that the group is there whichever runs first.
  if (new_group) setpgid(pid, pid);
  if (pid == 0) RunFileChild(work, keeper, pipe.write.get());
  fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK);
  FileChild child(pid, std::move(pipe.read));
  // A path before all others lets the end of the paths be found even if the work announces none.
  child.received_ = absl::StrCat("/", kEndOfPath);
  return child;
}

bool FileChild::Read() {
  std::array<char, 4096> buffer;
  ssize_t count = 0;
  while ((count = read(fd(), buffer.data(), buffer.size())) > 0) {
    received_.append(buffer.data(), count);
  }
  return count == 0;
}

std::string FileChild::path() const {
  const absl::string_view all = received_;
  const absl::string_view paths = all.substr(0, std::min(all.find(kEndOfPaths), all.rfind('\0')));
  return std::string(paths.substr(paths.rfind('\0') + 1));
}

absl::StatusOr<std::string> FileChild::result() const {
  const size_t end = absl::string_view(received_).find(kEndOfPaths);
  const size_t code_at = end + kEndOfPaths.size();
  if (end == std::string::npos || code_at >= received_.size()) return "";
  const auto code = static_cast<absl::StatusCode>(received_[code_at]);
  std::string text = received_.substr(code_at + 1);
  if (code == absl::StatusCode::kOk) return text;
  return absl::Status(code, text);
}

}  // namespace muster
