#include "client/inspect/native/thread_snapshot.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "client/inspect/proc_files.h"

namespace muster::inspect {
namespace {

std::string CopyStack(pid_t pid, Address stack_pointer) {
  // The copy goes page by page, and so ends where the stack does.
  constexpr size_t kPage = 4096;
  std::string stack(256 * 1024 - stack_pointer % kPage, '\0');
  std::vector<Memory::Range> pages;
  for (size_t done = 0; done < stack.size(); done += pages.back().size) {
    pages.push_back({stack_pointer + done, kPage - (stack_pointer + done) % kPage, &stack[done]});
  }
  const size_t copied = ProcessMemory(pid).ReadRanges(pages);
  if (copied < pages.size()) stack.resize(pages[copied].address - stack_pointer);
  return stack;
}

ThreadSnapshot FromRegisters(const user_regs_struct& r) {
#if defined(__x86_64__)
  return {r.rip,
          r.rsp,
          {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
           r.r13, r.r14, r.r15}};
#elif defined(__aarch64__)
  ThreadSnapshot snapshot{r.pc, r.sp, {std::begin(r.regs), std::end(r.regs)}};
  snapshot.registers.push_back(r.sp);
  return snapshot;
#endif
}

// The calling thread must exit afterwards.
absl::StatusOr<ThreadSnapshot> TraceOnce(pid_t pid, pid_t thread) {
  // Unlike PTRACE_ATTACH, these two send no signal.
  if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0 ||
      ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) != 0) {
    return ErrnoError("cannot stop the thread for its native frames");
  }
  // A request fails until the thread has stopped. Polling one, instead of calling wait, consumes
  // neither an exit status nor the signal that the thread may have stopped for.
  const absl::Time deadline = MonotonicNow() + absl::Milliseconds(250);
  siginfo_t stop{};
  while (ptrace(PTRACE_GETSIGINFO, thread, nullptr, &stop) != 0) {
    if (MonotonicNow() > deadline) {
      return absl::DeadlineExceededError("the thread did not stop for its native frames");
    }
    absl::SleepFor(absl::Microseconds(50));
  }
  user_regs_struct registers{};
  iovec destination{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, uintptr_t{NT_PRSTATUS}, &destination) != 0) {
    return ErrnoError("cannot read the thread's registers");
  }
  ThreadSnapshot snapshot = FromRegisters(registers);
  snapshot.stack = CopyStack(pid, snapshot.stack_pointer);

  // A signal that arrived first has stopped the thread in our place, and is handed on. The request
  // fails only if the thread has been killed.
  const bool stopped_for_signal = stop.si_code >> 8 != PTRACE_EVENT_STOP;
  ptrace(PTRACE_DETACH, thread, nullptr, intptr_t{stopped_for_signal ? stop.si_signo : 0});
  return snapshot;
}

}  // namespace

std::optional<ThreadSnapshot> SnapshotBlockedThread(pid_t pid, pid_t thread) {
  const std::optional<KernelEntry> entry = ReadKernelEntry(pid, thread);
  if (!entry || entry->stack_pointer == 0) return std::nullopt;
  ThreadSnapshot snapshot{.program_counter = entry->program_counter,
                          .stack_pointer = entry->stack_pointer,
                          .stack = CopyStack(pid, entry->stack_pointer)};
  if (ReadKernelEntry(pid, thread) != entry) return std::nullopt;
  return snapshot;
}

absl::StatusOr<ThreadSnapshot> SnapshotByStopping(pid_t pid, pid_t thread) {
  absl::StatusOr<ThreadSnapshot> snapshot;
  try {
    std::thread([&] { snapshot = TraceOnce(pid, thread); }).join();
  } catch (const std::system_error&) {
    return absl::ResourceExhaustedError(
        "cannot start a thread to read native frames; see 'ulimit -u'");
  }
  return snapshot;
}

}  // namespace muster::inspect
