#include "client/inspect/python/python_reader.h"

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "client/inspect/python/objects.h"

namespace muster::inspect {

Address PythonReader::Word(Address address) {
  Address word = 0;
  return memory_.Read(address, word) ? word : 0;
}

std::optional<std::vector<PythonReader::ThreadState>> PythonReader::TryListThreadStates() {
  constexpr size_t kMostNodes = 4096;
  const Layout& layout = runtime_.layout;
  MemoryCache memory(memory_);
  absl::flat_hash_set<Address> seen;
  const auto visit = [&](Address node) {
    return seen.insert(node).second && seen.size() < kMostNodes;
  };

  std::vector<ThreadState> states;
  for (Address interpreter = memory.Word(runtime_.address + layout.runtime_interpreters);
       interpreter != 0; interpreter = memory.Word(interpreter + layout.interpreter_next)) {
    if (!visit(interpreter)) return std::nullopt;
    for (Address state = memory.Word(interpreter + layout.interpreter_threads); state != 0;
         state = memory.Word(state + layout.thread_next)) {
      if (!visit(state) || memory.Word(state + layout.thread_interpreter) != interpreter) {
        return std::nullopt;
      }
      states.push_back({state, interpreter, memory.Word(state + layout.thread_pthread)});
    }
  }
  // Both lists have the newest first. The oldest match is wanted, because a thread that is being
  // started has its starter's id for a moment.
  const Address main_pthread = memory.Word(runtime_.address + layout.runtime_main_thread);
  for (auto state = states.rbegin(); state != states.rend(); ++state) {
    state->main = state->pthread == main_pthread;
    if (state->main) break;
  }
  if (memory.failures() != 0) return std::nullopt;
  return states;
}

absl::StatusOr<std::vector<PythonReader::ThreadState>> PythonReader::ListThreadStates() {
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::optional<std::vector<ThreadState>> states = TryListThreadStates();
    if (!states) continue;
    if (states->empty()) return absl::UnavailableError("Python has not started, or has shut down");
    return *std::move(states);
  }
  return absl::DataLossError(
      "its Python threads kept changing while they were read, or are corrupt");
}

absl::Status PythonReader::FindMainThread() {
  const Layout& layout = runtime_.layout;
  // An empty list of interpreters means that the remembered state has been freed.
  if (main_ && Word(runtime_.address + layout.runtime_interpreters) == main_->interpreter &&
      Word(main_->address + layout.thread_interpreter) == main_->interpreter &&
      Word(main_->address + layout.thread_pthread) == main_->pthread) {
    return absl::OkStatus();
  }
  main_.reset();
  ASSIGN_OR_RETURN(const std::vector<ThreadState> states, ListThreadStates());
  for (const ThreadState& state : states) {
    if (state.main) main_ = state;
  }
  return main_ ? absl::OkStatus() : absl::UnavailableError("Python's main thread has ended");
}

PythonReader::Gil PythonReader::ReadGil(Address interpreter) {
  const Layout& layout = runtime_.layout;
  const Address base = layout.minor >= 12 ? interpreter : runtime_.address;
  Gil gil;
  int locked = 0;
  // What cannot be read stays zero, and the read of the frames then reports the reason.
  memory_.ReadRanges({{base + layout.gil_holder, sizeof gil.last_holder, &gil.last_holder},
                      {base + layout.gil_locked, sizeof locked, &locked},
                      {base + layout.gil_switches, sizeof gil.switches, &gil.switches}});
  gil.locked = locked > 0;
  return gil;
}

PythonThread PythonReader::StartThread(const ThreadState& state, const Gil& gil) {
  PythonThread thread{.pthread = state.pthread};
  if (runtime_.layout.thread_native_id != Layout::kAbsent) {
    thread.noted_id = Word(state.address + runtime_.layout.thread_native_id);
  }
  thread.stack.set_main(state.main);
  thread.stack.set_holds_gil(gil.locked && gil.last_holder == state.address);
  return thread;
}

absl::StatusOr<std::vector<PythonThread>> PythonReader::ReadThreads() {
  ASSIGN_OR_RETURN(const std::vector<ThreadState> states, ListThreadStates());
  // These limits bound the time and the memory that a process can cost its reader.
  int frames_left = 1 << 15;
  int failures_left = 64;
  FrameReader reader(memory_, runtime_);
  std::vector<PythonThread> threads;
  for (const ThreadState& state : states) {
    PythonThread& thread = threads.emplace_back(StartThread(state, ReadGil(state.interpreter)));
    if (!state.main && (frames_left <= 0 || failures_left <= 0)) {
      thread.stack.set_error("the process has too many threads to read them all");
    } else if (const auto frames = reader.Read(state.address, thread.stack); !frames.ok()) {
      thread.stack.set_error(std::string(frames.status().message()));
      --failures_left;
    }
    frames_left -= thread.stack.frames_size();
  }
  return threads;
}

absl::StatusOr<PythonReader::Sample> PythonReader::SampleMainThread() {
  RETURN_IF_ERROR(FindMainThread());
  const Gil gil = ReadGil(main_->interpreter);
  Sample sample{.thread = StartThread(*main_, gil)};
  ASSIGN_OR_RETURN(const std::vector<RawFrame> frames,
                   main_frames_.Read(main_->address, sample.thread.stack));
  const Fingerprint fingerprint = TakeFingerprint(runtime_, main_frames_, main_->address, frames);

  if (previous_fingerprint_) {
    // If the GIL has not changed hands from before the previous fingerprint until after this one,
    // then only its last holder can have changed anything.
    const bool one_holder = ReadGil(main_->interpreter).switches == previous_gil_.switches;
    if (one_holder && previous_gil_.last_holder != main_->address) {
      sample.activity = Activity::kNeverHadGil;
    } else if (fingerprint.own == previous_fingerprint_->own &&
               (!one_holder || fingerprint.shared == previous_fingerprint_->shared)) {
      sample.activity = Activity::kNoTrace;
    }
  }
  previous_fingerprint_ = fingerprint;
  previous_gil_ = gil;
  return sample;
}

void PythonReader::DescribeExit(const v1::ThreadStack& main_thread, v1::ProcessStack& process) {
  const Layout& layout = runtime_.layout;
  process.set_finalizing(Word(runtime_.address + layout.runtime_finalizing) != 0);

  // Python sets sys.last_value as it prints an uncaught exception. So do debuggers and test
  // runners, but under those the script is still the outermost frame.
  if (!main_thread.frames().empty()) {
    const v1::Frame& outermost = *main_thread.frames().rbegin();
    if (outermost.kind() == v1::Frame::OMITTED || outermost.function() == "<module>" ||
        outermost.function() == "_run_module_as_main") {
      return;
    }
  }
  if (!FindMainThread().ok()) return;
  // It is one of the last names to be added.
  constexpr size_t kMostNames = 16;
  MemoryCache memory(memory_);
  const Address sys = memory.Word(main_->interpreter + layout.interpreter_sys);
  for (const DictItem& item : ReadDictItems(memory, runtime_, sys, kMostNames)) {
    if (item.value != runtime_.none && ReadString(memory, layout, item.key) == "last_value") {
      process.set_uncaught_exception(ReadTypeName(memory, layout, item.value));
    }
  }
}

}  // namespace muster::inspect
