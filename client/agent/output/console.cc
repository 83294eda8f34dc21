#include "client/agent/output/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/signal_reader.h"
#include "client/keeper/process_tree.h"
#include "client/logs/renderer.h"

namespace muster {
namespace {

constexpr int kMostWaitingCalls = 1000;
constexpr absl::Duration kInterruptTimeout = absl::Milliseconds(500);

// Abandon() sends this signal. Nothing else in an agent uses it.
int InterruptSignal() { return SIGRTMAX; }

}  // namespace

void Console::Post(WorkQueue& queue, std::function<void()> work) {
  ++unfinished_;
  queue.Post([this, work = std::move(work)] {
    UnblockSignals({InterruptSignal()});
    if (!abandoned_) work();
    if (--unfinished_ == 0) loop_.Post([] {});
  });
}

void Console::Call(const Hook& hook, std::string text) {
  if (!hook || unfinished_ >= kMostWaitingCalls) return;
  Post(hook_thread_, [hook, text = std::move(text)] { hook(text); });
}

void Console::Echo(const v1::LogChunk& chunk) {
  if (!echo_) return;
  backlog_.Push(chunk);
  if (echo_started_) return;
  echo_started_ = true;
  Post(echo_thread_, [this] {
    Renderer renderer;
    while (!abandoned_) {
      const Chunks chunks = backlog_.Pop(kMiB);
      if (chunks.empty()) break;
      renderer.Write(chunks);
    }
    renderer.Finish();
    const absl::Status status = renderer.out_status();
    const MutexLock lock(mutex_);
    if (!absl::IsCancelled(status)) echo_status_ = status;
  });
}

absl::Status Console::echo_status() {
  const MutexLock lock(mutex_);
  return echo_status_;
}

// For a moment both descriptors lead to /dev/null. A signal then interrupts each blocked write,
// which is tried again and succeeds.
void Console::Abandon() {
  abandoned_ = true;
  const Fd null(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Fd out(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  const Fd err(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!null.valid() || !out.valid() || !err.valid()) return;  // RunAgent() will not wait long.
  dup2(null.get(), STDOUT_FILENO);
  dup2(null.get(), STDERR_FILENO);
  std::signal(InterruptSignal(), [](int) {});
  for (const pid_t thread : ThreadsOf(getpid())) tgkill(getpid(), thread, InterruptSignal());
  loop_.RunUntil([this] { return idle(); }, kInterruptTimeout);
  dup2(out.get(), STDOUT_FILENO);
  dup2(err.get(), STDERR_FILENO);
}

}  // namespace muster
