#include "base/file_wait.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kFileWorkPollInterval = absl::Milliseconds(100);

bool AnyIsPending(const std::vector<int>& signals) {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(signals, [&](int signal) { return sigismember(&pending, signal); });
}

// The list keeps leak checkers quiet.
void KeepForever(std::unique_ptr<WorkQueue> queue) {
  static auto* const abandoned = new std::vector<std::unique_ptr<WorkQueue>>;
  static Mutex mutex;
  const MutexLock lock(mutex);
  abandoned->push_back(std::move(queue));
}

}  // namespace

std::string DescribeHang(const std::string& path, absl::Duration silence) {
  return absl::StrCat("the file system of ", Printable(path), " has not answered for ",
                      HumanDuration(absl::Floor(silence, absl::Seconds(1))));
}

AbandonableQueue::~AbandonableQueue() {
  if (!idle()) KeepForever(std::move(queue_));
}

absl::Duration FileSystemProbe::Poll() {
  if (!asker_.idle()) return MonotonicNow() - asked_at_;
  asked_at_ = MonotonicNow();
  // Without a thread nothing is known, and the next call tries again.
  if (!asker_->TryStart()) return absl::ZeroDuration();
  // Any answer will do, so the results do not matter. No cache answers the first call. The second
  // waits as a write does on a file system that is frozen, and finds nothing to remove.
  asker_->Post([path = path_] {
    struct statvfs ignored {};
    statvfs(path.c_str(), &ignored);
    rmdir(absl::StrCat(path, "/.muster-probe").c_str());
  });
  return absl::ZeroDuration();
}

absl::Status RunFileWork(const FileWait& wait, std::function<absl::Status()> work) {
  const auto result = std::make_shared<absl::Status>();
  const AbandonableQueue worker;
  worker->Post([result, work = std::move(work)] { *result = work(); });

  const absl::Time began = MonotonicNow();
  FileSystemProbe probe(wait.path);
  bool told = false;
  while (!worker->Drain(kFileWorkPollInterval)) {
    const absl::Duration silence = probe.Poll();
    if (silence >= std::max(wait.timeout, kHungAfter)) {
      return absl::DeadlineExceededError(DescribeHang(wait.path, silence));
    }
    if (silence >= kHungAfter && !told && wait.on_hang) {
      told = true;
      wait.on_hang(DescribeHang(wait.path, silence));
    }
    if (MonotonicNow() - began >= kHungAfter && AnyIsPending(wait.stop_signals)) {
      return absl::CancelledError(absl::StrCat("stopped while waiting for ", Printable(wait.path)));
    }
  }
  return *result;
}

}  // namespace muster
