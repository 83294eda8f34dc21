#include "client/inspect/process_reader.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "base/process_ids.h"
#include "base/text.h"

namespace muster::inspect {
namespace {

// Finds the kernel's id for a Python thread. Python's own note of it is missing before 3.11, stale
// after a fork, and of no use outside the process's PID namespace. But glibc keeps each thread's
// list of robust mutexes inside its pthread_t, and the kernel knows where that list is.
class ThreadIds {
 public:
  explicit ThreadIds(pid_t pid) : pid_(pid), ids_(ThreadsOf(pid)) {
    for (const pid_t id : ids_) {
      Address list = 0;
      size_t size = 0;
      if (syscall(SYS_get_robust_list, id, &list, &size) == 0 && list != 0) by_list_[list] = id;
    }
  }

  const std::vector<pid_t>& all() const { return ids_; }

  // Returns 0 if no thread matches.
  pid_t Find(const PythonThread& thread) const {
    constexpr uint64_t kLargestPthread = 4096;
    const auto next = by_list_.lower_bound(thread.pthread);
    if (next != by_list_.end() && next->first - thread.pthread < kLargestPthread) {
      return next->second;
    }
    // Another C library may have no such list.
    const auto noted = static_cast<pid_t>(thread.noted_id);
    if (absl::c_linear_search(ids_, noted)) return noted;
    return thread.stack.main() ? pid_ : 0;
  }

 private:
  const pid_t pid_;
  const std::vector<pid_t> ids_;
  std::map<Address, pid_t> by_list_;
};

// Sets what the kernel knows of a thread. Returns where it entered the kernel, if it sleeps.
std::optional<KernelEntry> SetKernelState(pid_t pid, pid_t id,
                                          const std::optional<ThreadStat>& stat,
                                          v1::ThreadStack& thread) {
  thread.set_id(id);
  thread.set_name(stat ? Printable(stat->name) : "");
  thread.set_state(stat ? stat->state : v1::ThreadStack::EXITED);
  std::optional<KernelEntry> entry;
  if (thread.state() == v1::ThreadStack::SLEEPING || thread.state() == v1::ThreadStack::DISK_WAIT) {
    entry = ReadKernelEntry(pid, id);
  }
  thread.set_system_call(entry ? SystemCallName(entry->system_call) : "");
  return entry;
}

bool IsWaitWithTimeout(absl::string_view call) {
  static constexpr std::array<absl::string_view, 9> kWaits = {
      "clock_nanosleep", "nanosleep",  "futex",      "select", "pselect6", "poll",
      "ppoll",           "epoll_wait", "epoll_pwait"};
  return absl::c_linear_search(kWaits, call);
}

}  // namespace

void ProcessReader::LookForPython(const ThreadStat& stat) {
  if (python_ || absl::IsUnimplemented(search_status_)) return;
  // A program can load libpython at any time, but not without mapping more.
  if (absl::IsNotFound(search_status_) && searched_at_bytes_ == stat.mapped_bytes) return;
  searched_at_bytes_ = stat.mapped_bytes;
  search_status_ = memory_.CheckAccess();
  if (!search_status_.ok()) return;
  RuntimeSearch search = FindRuntime(memory_, ReadMappings(pid_), program_.code_start);
  search_status_ = search.runtime.status();
  is_python_ = !absl::IsNotFound(search_status_);
  version_ = search.version;
  if (search.runtime.ok()) {
    python_ = std::make_unique<PythonReader>(memory_, *std::move(search.runtime));
  }
}

v1::ProcessStack ProcessReader::StartStack(const ThreadStat& stat) const {
  v1::ProcessStack process;
  process.set_pid(pid_);
  process.set_parent_pid(stat.parent);
  process.set_command(Printable(stat.name));
  process.set_python_version(version_);
  if (!absl::IsNotFound(search_status_)) process.set_error(std::string(search_status_.message()));
  return process;
}

void ProcessReader::SetError(const absl::Status& status, v1::ProcessStack& process) const {
  // A process that has exited or changed its user would otherwise seem to be corrupt.
  const absl::Status access = memory_.CheckAccess();
  process.set_error(std::string((access.ok() ? status : access).message()));
}

v1::ProcessStack ProcessReader::Read(const ThreadStat& stat) {
  v1::ProcessStack process = StartStack(stat);
  // The kernel's state comes first, so that a thread which is shown in a long wait has the frames
  // of that wait, and not those of its way there.
  const ThreadIds ids(pid_);
  std::map<pid_t, v1::ThreadStack> known;
  for (const pid_t id : ids.all()) SetKernelState(pid_, id, ReadThreadStat(pid_, id), known[id]);

  std::vector<PythonThread> python_threads;
  if (python_) {
    absl::StatusOr<std::vector<PythonThread>> read = python_->ReadThreads();
    if (read.ok()) {
      python_threads = *std::move(read);
    } else {
      SetError(read.status(), process);
    }
  }

  std::vector<v1::ThreadStack> unknown;
  pid_t main_id = pid_;
  for (const PythonThread& thread : python_threads) {
    const pid_t id = ids.Find(thread);
    if (thread.stack.main()) main_id = id;
    if (id != 0) {
      known[id].MergeFrom(thread.stack);
    } else if (!thread.stack.frames().empty()) {
      unknown.push_back(thread.stack);
    }
  }

  v1::ThreadStack& main = *process.add_threads();
  main = std::move(known[main_id]);
  known.erase(main_id);
  main.set_id(main_id);
  main.set_main(true);
  if (python_ && main.error().empty()) python_->DescribeExit(main, process);
  for (auto& [id, thread] : known) *process.add_threads() = std::move(thread);
  for (v1::ThreadStack& thread : unknown) *process.add_threads() = std::move(thread);
  return process;
}

ProcessSample ProcessReader::Sample(const ThreadStat& stat) {
  const auto main_stat = [&] { return main_id_ == pid_ ? stat : ReadThreadStat(pid_, main_id_); };
  if (main_id_ == 0) main_id_ = pid_;

  // A thread that has not been on a CPU has changed nothing, so its memory need not be read. The
  // counters of one that is on a CPU now may lag.
  std::optional<CpuUse> cpu = ReadCpuUse(pid_, main_id_);
  const std::optional<CpuUse> previous_cpu = previous_cpu_;
  if (cpu && cpu == previous_cpu) {
    if (const std::optional<ThreadStat> main = main_stat();
        main && main->state != v1::ThreadStack::RUNNING) {
      previous_.set_parent_pid(stat.parent);
      SetKernelState(pid_, main_id_, main, *previous_.mutable_threads(0));
      return {previous_, /*ran_python=*/false};
    }
  }

  previous_cpu_.reset();
  ProcessSample sample{StartStack(stat), /*ran_python=*/true};
  v1::ThreadStack& thread = *sample.stack.add_threads();
  absl::StatusOr<PythonReader::Sample> read =
      python_ ? python_->SampleMainThread() : search_status_;
  if (!read.ok()) {
    SetError(read.status(), sample.stack);
    thread.set_main(true);
    SetKernelState(pid_, main_id_, main_stat(), thread);
    return sample;
  }
  if (read->thread.pthread != main_pthread_) {
    main_pthread_ = read->thread.pthread;
    const pid_t id = ThreadIds(pid_).Find(read->thread);
    if (id != main_id_) cpu.reset();
    main_id_ = id;
  }
  thread = std::move(read->thread.stack);
  const std::optional<KernelEntry> entry = SetKernelState(pid_, main_id_, main_stat(), thread);
  python_->DescribeExit(thread, sample.stack);

  sample.ran_python = read->activity == Activity::kRan;
  const bool was_in_own_wait = in_own_wait_;
  in_own_wait_ = false;
  if (read->activity == Activity::kNoTrace) {
    // `while True: time.sleep(1)` leaves Python's memory as it was. On a busy host the thread is
    // often found between two sleeps, so the previous sample's wait counts too.
    in_own_wait_ =
        entry && IsWaitWithTimeout(thread.system_call()) && IsInPythonsOwnWait(*entry, stat);
    const bool woke = cpu && previous_cpu && cpu->time_slices != previous_cpu->time_slices;
    sample.ran_python = woke && (in_own_wait_ || was_in_own_wait);
  }
  previous_ = sample.stack;
  previous_cpu_ = cpu;
  return sample;
}

bool ProcessReader::IsInPythonsOwnWait(const KernelEntry& entry, const ThreadStat& stat) {
  if (code_at_bytes_ != stat.mapped_bytes) {
    code_at_bytes_ = stat.mapped_bytes;
    code_ = ReadMappings(pid_);
    std::erase_if(code_, [](const Mapping& mapping) { return !mapping.executable; });
  }
  // The C library's frames are small, so the address to which it returns is among these words. So
  // may be addresses that earlier calls have left, which can only make the answer a cautious no.
  std::array<Address, 48> words;
  const Mapping* interpreter = FindMapping(code_, python_->runtime().machine_code);
  if (interpreter == nullptr || !memory_.Read(entry.stack_pointer, words)) return false;
  bool called_by_python = false;
  for (const Address word : words) {
    const Mapping* code = FindMapping(code_, word);
    if (code == nullptr) continue;
    const absl::string_view name = code->file_name();
    if (code->path == interpreter->path || absl::StartsWith(name, "select.cpython-")) {
      called_by_python = true;
    } else if (!absl::StartsWith(name, "libc.so") && !absl::StartsWith(name, "libc-") &&
               !absl::StartsWith(name, "libpthread") && !absl::StartsWith(name, "ld-") &&
               name != "[vdso]") {
      return false;
    }
  }
  return called_by_python;
}

}  // namespace muster::inspect
