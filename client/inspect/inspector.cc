#include "client/inspect/inspector.h"

#include <unistd.h>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/process_ids.h"
#include "client/inspect/native/native_frames.h"
#include "client/inspect/proc_files.h"
#include "client/inspect/process_reader.h"

namespace muster::inspect {
namespace {

// Returns nothing if the reader's program has ended, or has been replaced.
std::optional<ThreadStat> StatIfCurrent(const ProcessReader& reader) {
  std::optional<ThreadStat> stat = ReadThreadStat(reader.pid(), reader.pid());
  if (stat && stat->program != reader.program()) return std::nullopt;
  return stat;
}

}  // namespace

Inspector::Inspector(pid_t root, absl::Duration rescan_interval)
    : root_(root), rescan_interval_(rescan_interval) {}

Inspector::~Inspector() = default;

void Inspector::Rescan() {
  absl::flat_hash_map<pid_t, std::unique_ptr<ProcessReader>> old;
  for (std::unique_ptr<ProcessReader>& reader : processes_) {
    const pid_t pid = reader->pid();
    old[pid] = std::move(reader);
  }
  processes_.clear();
  // The limit ends the walk of a tree that grows faster than it is read.
  constexpr size_t kMostProcesses = 4096;
  for (const pid_t pid : DescendantIds(root_, kMostProcesses)) {
    if (ignored_group_ != 0 && getpgid(pid) == ignored_group_) continue;
    const std::optional<ThreadStat> stat = ReadThreadStat(pid, pid);
    if (!stat) continue;
    std::unique_ptr<ProcessReader>& reader = old[pid];
    if (!reader || reader->program() != stat->program) {
      reader = std::make_unique<ProcessReader>(pid, stat->program);
    }
    reader->LookForPython(*stat);
    processes_.push_back(std::move(reader));
  }
  next_rescan_ = MonotonicNow() + rescan_interval_;
}

std::vector<v1::ProcessStack> Inspector::ReadAll(NativeFrames native) {
  Rescan();
  std::vector<v1::ProcessStack> stacks;
  for (const std::unique_ptr<ProcessReader>& reader : processes_) {
    const std::optional<ThreadStat> stat = StatIfCurrent(*reader);
    if (!stat) continue;
    stacks.push_back(reader->Read(*stat));
    if (native == NativeFrames::kInclude) AddNativeFrames(stacks.back());
  }
  return stacks;
}

std::vector<ProcessSample> Inspector::Sample() {
  if (MonotonicNow() >= next_rescan_) Rescan();
  std::vector<ProcessSample> samples;
  for (const std::unique_ptr<ProcessReader>& reader : processes_) {
    if (!reader->is_python()) continue;
    if (const std::optional<ThreadStat> stat = StatIfCurrent(*reader)) {
      samples.push_back(reader->Sample(*stat));
    } else {
      next_rescan_ = absl::InfinitePast();
    }
  }
  return samples;
}

}  // namespace muster::inspect
