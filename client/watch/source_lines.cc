#include "client/watch/source_lines.h"

#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/text.h"

namespace muster {
namespace {

constexpr size_t kMostFiles = 256;
constexpr size_t kLargestFile = 1 << 20;
constexpr size_t kMostBytes = 8 << 20;
constexpr size_t kLongestLine = 200;

}  // namespace

std::string SourceLines::Find(pid_t pid, const v1::Frame& frame, absl::Duration timeout) {
  const std::string& name = frame.file();
  // Code that has no file has a name such as "<string>".
  if (name.empty() || name[0] == '<' || frame.line() <= 0) return "";
  const absl::Time deadline = MonotonicNow() + timeout;
  const MutexLock lock(mutex_);
  if (!files_.contains(name)) {
    if (files_.size() >= kMostFiles || bytes_ >= kMostBytes) return "";
    const std::string path = absl::StrCat("/proc/", pid, name[0] == '/' ? "/root" : "/cwd/", name);
    if (!reader_.TryPost([this, name, path] { Load(name, path); })) return "";
    files_[name];
  }
  while (true) {
    const auto file = files_.find(name);
    if (file == files_.end()) return "";
    if (const auto& lines = file->second) {
      return frame.line() <= std::ssize(*lines) ? (*lines)[frame.line() - 1] : "";
    }
    if (stuck_ || MonotonicNow() >= deadline) break;
    loaded_.Wait(mutex_, deadline - MonotonicNow());
  }
  stuck_ |= timeout > absl::ZeroDuration();
  return "";
}

void SourceLines::Load(const std::string& name, const std::string& path) {
  std::vector<std::string> lines;
  size_t bytes = 0;
  // Opening a FIFO or a device could block, or take bytes that are meant for the task.
  if (struct stat file{}; stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode)) {
    const absl::StatusOr<std::string> text = ReadFile(path, kLargestFile);
    VLOG_IF(1, !text.ok()) << "showing no source: " << text.status().message();
    if (text.ok()) {
      for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
        lines.push_back(Printable(absl::StripAsciiWhitespace(line).substr(0, kLongestLine)));
        bytes += sizeof(std::string) + lines.back().size();
      }
    }
  }
  const MutexLock lock(mutex_);
  files_[name] = std::move(lines);
  bytes_ += bytes;
  stuck_ = false;
  loaded_.NotifyAll();
}

void SourceLines::Clear() {
  const MutexLock lock(mutex_);
  files_.clear();
  bytes_ = 0;
}

}  // namespace muster
