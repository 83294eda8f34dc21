#include "client/inspect/native/native_frames.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/text.h"
#include "client/inspect/native/thread_snapshot.h"

namespace muster::inspect {
namespace {

std::string Demangle(absl::string_view symbol) {
  constexpr size_t kLongest = 1024;
  // A symbol may end with its version, as in "read@@GLIBC_2.2.5".
  std::string name(symbol.substr(0, std::min(symbol.find('@'), kLongest)));
  if (!absl::StartsWith(name, "_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? std::string(plain.get()).substr(0, kLongest) : name;
}

// Unwinds snapshots of the threads of one process.
class Unwinder {
 public:
  explicit Unwinder(pid_t pid) : pid_(pid) {}
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;

  // Lists the process's libraries. Each is opened when a frame first lies in it.
  bool Open() {
    // Separate debug files are not looked for: the search could reach for the network.
    static constexpr Dwfl_Callbacks kFiles{.find_elf = OpenModule,
                                           .find_debuginfo = [](auto...) { return -1; }};
    static constexpr Dwfl_Thread_Callbacks kThreads{.next_thread = [](auto...) { return 0; },
                                                    .get_thread = GetThread,
                                                    .memory_read = ReadStack,
                                                    .set_initial_registers = SetRegisters};
    session_.reset(dwfl_begin(&kFiles));
    if (!session_ || dwfl_linux_proc_report(session_.get(), pid_) != 0 ||
        dwfl_report_end(session_.get(), nullptr, nullptr) != 0) {
      return false;
    }
    const auto adopt = [](Dwfl_Module*, void** owner, const char*, Dwarf_Addr, void* self) -> int {
      *owner = self;
      return DWARF_CB_OK;
    };
    return dwfl_getmodules(session_.get(), adopt, this, 0) == 0 &&
           dwfl_attach_state(session_.get(), nullptr, pid_, &kThreads, this);
  }

  // Replaces the thread's native frames. Returns false if they end before the stack does.
  bool Unwind(const ThreadSnapshot& snapshot, v1::ThreadStack& thread) {
    snapshot_ = &snapshot;
    thread_ = &thread;
    thread.clear_native_frames();
    const int result = dwfl_getthread_frames(session_.get(), thread.id(), AddFrame, this);
    return result == DWARF_CB_ABORT || EndsAtThreadStart(thread) ||
           (result == 0 && !snapshot.registers.empty());
  }

 private:
  // libdw may report an error at the end of a whole stack, and success when it lacks a register. A
  // whole stack ends in the C library's clone, or one frame after the library's call of main.
  static bool EndsAtThreadStart(const v1::ThreadStack& thread) {
    const auto& frames = thread.native_frames();
    if (frames.size() < 3) return false;
    const auto in_libc = [](const v1::Frame& frame) {
      return absl::StrContains(frame.file(), "/libc.so") ||
             absl::StrContains(frame.file(), "/libc-") ||
             absl::StrContains(frame.file(), "/libpthread");
    };
    const v1::Frame& next_to_last = frames[frames.size() - 2];
    return absl::StartsWith(next_to_last.function(), "__libc_start_main") ||
           (in_libc(next_to_last) && in_libc(frames[frames.size() - 1]));
  }

  static int OpenModule(Dwfl_Module* module, void** owner, const char* name, Dwarf_Addr start,
                        char** file_name, Elf** elf) {
    // libdw takes the vDSO and deleted files from the process's memory.
    if (name[0] != '/' || absl::EndsWith(name, " (deleted)")) {
      return dwfl_linux_proc_find_elf(module, owner, name, start, file_name, elf);
    }
    const std::string path =
        absl::StrCat("/proc/", static_cast<Unwinder*>(*owner)->pid_, "/root", name);
    // Opening a device that the process has mapped could have effects.
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return -1;
    absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY | O_NONBLOCK);
    if (!file.ok()) return -1;
    // libdw would map the file, and a file that shrank would then end this process with SIGBUS.
    *elf = elf_begin(file->get(), ELF_C_READ, nullptr);
    return *elf != nullptr ? file->Release() : -1;
  }

  static bool GetThread(Dwfl*, pid_t, void* self, void** thread_argument) {
    *thread_argument = self;
    return true;
  }

  static bool ReadStack(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const Unwinder& unwinder = *static_cast<Unwinder*>(self);
    const std::string& stack = unwinder.snapshot_->stack;
    const uint64_t offset = address - unwinder.snapshot_->stack_pointer;
    // The outer frames of a stack too large to copy whole seldom change.
    if (offset > stack.size() || stack.size() - offset < sizeof *word) {
      return ProcessMemory(unwinder.pid_).Read(address, *word);
    }
    std::memcpy(word, &stack[offset], sizeof *word);
    return true;
  }

  static bool SetRegisters(Dwfl_Thread* thread, void* self) {
    const ThreadSnapshot& snapshot = *static_cast<Unwinder*>(self)->snapshot_;
    dwfl_thread_state_register_pc(thread, snapshot.program_counter);
    if (snapshot.registers.empty()) {
      return dwfl_thread_state_registers(thread, ThreadSnapshot::kStackPointerNumber, 1,
                                         &snapshot.stack_pointer);
    }
    return dwfl_thread_state_registers(thread, 0, snapshot.registers.size(),
                                       snapshot.registers.data());
  }

  static int AddFrame(Dwfl_Frame* state, void* self) {
    constexpr int kMostFrames = 256;
    Unwinder& unwinder = *static_cast<Unwinder*>(self);
    Dwarf_Addr address = 0;
    bool interrupted = false;
    if (!dwfl_frame_pc(state, &address, &interrupted)) return DWARF_CB_ABORT;
    v1::Frame& frame = *unwinder.thread_->add_native_frames();
    if (unwinder.thread_->native_frames_size() > kMostFrames) {
      frame.set_kind(v1::Frame::OMITTED);
      frame.set_function("more frames");
      return DWARF_CB_ABORT;
    }
    // A return address may lie past the end of the function that made the call.
    frame = unwinder.Describe(interrupted ? address : address - 1);
    return DWARF_CB_OK;
  }

  // libdw scans a library's symbols for each address, so the answers are kept.
  const v1::Frame& Describe(Address address) {
    const auto [entry, is_new] = described_.try_emplace(address);
    v1::Frame& frame = entry->second;
    if (!is_new) return frame;
    frame.set_kind(v1::Frame::NATIVE);
    Dwarf_Addr start = 0;
    const char* symbol = nullptr;
    if (Dwfl_Module* module = dwfl_addrmodule(session_.get(), address)) {
      frame.set_file(Printable(
          dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr)));
      symbol = dwfl_module_addrname(module, address);
    }
    frame.set_function(symbol != nullptr ? Printable(Demangle(symbol))
                                         : absl::StrCat("0x", absl::Hex(address - start)));
    return frame;
  }

  const pid_t pid_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  absl::flat_hash_map<Address, v1::Frame> described_;
  // These are the arguments of the Unwind() in progress.
  const ThreadSnapshot* snapshot_ = nullptr;
  v1::ThreadStack* thread_ = nullptr;
};

absl::Status UnwindThread(Unwinder& unwinder, const v1::ProcessStack& process,
                          v1::ThreadStack& thread) {
  const std::optional<ThreadSnapshot> blocked = SnapshotBlockedThread(process.pid(), thread.id());
  if (blocked && unwinder.Unwind(*blocked, thread)) return absl::OkStatus();
  const bool may_stop =
      process.parent_pid() != getpid() &&
      (thread.state() == v1::ThreadStack::RUNNING || thread.state() == v1::ThreadStack::SLEEPING);
  if (!may_stop) {
    return absl::UnavailableError("native frames may be missing, as the thread cannot be stopped");
  }
  const absl::StatusOr<ThreadSnapshot> stopped = SnapshotByStopping(process.pid(), thread.id());
  if (!stopped.ok()) return stopped.status();
  if (!unwinder.Unwind(*stopped, thread)) {
    return absl::DataLossError("the outer native frames could not be unwound");
  }
  return absl::OkStatus();
}

}  // namespace

void AddNativeFrames(v1::ProcessStack& process) {
  Unwinder unwinder(process.pid());
  const bool opened = unwinder.Open();
  for (v1::ThreadStack& thread : *process.mutable_threads()) {
    if (thread.id() == 0 || thread.state() == v1::ThreadStack::EXITED) continue;
    const absl::Status status =
        opened ? UnwindThread(unwinder, process, thread)
               : absl::UnavailableError("cannot read the process's libraries for native frames");
    if (thread.error().empty()) thread.set_error(std::string(status.message()));
  }
}

}  // namespace muster::inspect
