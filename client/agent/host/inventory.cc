#include "client/agent/host/inventory.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/host/memory.h"
#include "client/keeper/traced_calls.h"

namespace muster {
namespace {

constexpr absl::Duration kQueryTimeout = absl::Seconds(30);

// Returns false if the end of the input has not come within kQueryTimeout.
bool ReadAnswer(int fd, std::string& text) {
  EventLoop loop;
  bool ended = false;
  const EventLoop::Subscription readable = loop.OnReadable(fd, [&] {
    std::array<char, 4096> buffer;
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    ended = count <= 0;
    if (!ended) text.append(buffer.data(), count);
  });
  return loop.RunUntil([&] { return ended; }, kQueryTimeout);
}

// Fails with NOT_FOUND if there is no nvidia-smi.
absl::StatusOr<std::string> QueryNvidiaSmi(const char* query) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, pipe.write.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, pipe.write.get(), STDERR_FILENO);
  const std::array<const char*, 4> argv = {"nvidia-smi", query, "--format=csv,noheader", nullptr};
  pid_t pid = 0;
  errno = posix_spawnp(&pid, argv[0], &files, nullptr, const_cast<char**>(argv.data()), environ);
  const absl::Status started = errno == 0 ? absl::OkStatus() : ErrnoError("cannot run nvidia-smi");
  posix_spawn_file_actions_destroy(&files);
  RETURN_IF_ERROR(started);
  pipe.write.Reset();

  std::string text;
  if (!ReadAnswer(pipe.read.get(), text)) {
    // With a wedged driver it cannot die either, so it is not awaited.
    SendSignal(pid, SIGKILL, "nvidia-smi has timed out");
    return absl::DeadlineExceededError(absl::StrCat("nvidia-smi gave no answer in ",
                                                    absl::FormatDuration(kQueryTimeout),
                                                    "; check the GPU driver"));
  }
  int status = 0;
  ReapChild(pid, &status, 0);
  if (status == 0) return text;
  constexpr int kNoDevices = 6;
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoDevices) return "";
  return absl::UnavailableError(
      absl::StrCat("nvidia-smi failed: ", Quoted(absl::StripAsciiWhitespace(text))));
}

// Returns the rows that have `columns` cells. The last cell may hold commas.
std::vector<std::vector<std::string>> CsvRows(absl::string_view text, int columns) {
  std::vector<std::vector<std::string>> rows;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    std::vector<std::string> cells = absl::StrSplit(line, absl::MaxSplits(',', columns - 1));
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
    if (std::ssize(cells) == columns) rows.push_back(std::move(cells));
  }
  return rows;
}

Gpu MakeGpu(absl::string_view id, absl::string_view uuid, absl::string_view model) {
  Gpu gpu{.uuid = std::string(uuid)};
  gpu.device.set_type("gpu");
  gpu.device.set_id(Printable(id));
  gpu.device.set_model(Printable(model));
  return gpu;
}

// An entry is an index, the start of just one GPU's UUID, or a MIG instance.
std::optional<Gpu> FindGpu(const std::vector<Gpu>& all, absl::string_view entry) {
  if (absl::StartsWith(entry, "MIG-")) return MakeGpu(entry, entry, "MIG instance");
  const auto named = [&](const Gpu& gpu) {
    if (int index = 0; absl::SimpleAtoi(entry, &index)) {
      return gpu.device.id() == absl::StrCat(index);
    }
    return absl::StartsWith(entry, "GPU-") && absl::StartsWithIgnoreCase(gpu.uuid, entry);
  };
  if (std::ranges::count_if(all, named) != 1) return std::nullopt;
  Gpu gpu = *std::ranges::find_if(all, named);
  gpu.device.set_id(std::string(entry));
  return gpu;
}

// CUDA ignores an invalid entry, such as -1, and all after it.
std::vector<Gpu> VisibleGpus(const std::vector<Gpu>& all, absl::string_view visible) {
  std::vector<Gpu> chosen;
  for (const absl::string_view entry : absl::StrSplit(visible, ',')) {
    std::optional<Gpu> gpu = FindGpu(all, absl::StripAsciiWhitespace(entry));
    if (!gpu || std::ranges::count(chosen, gpu->uuid, &Gpu::uuid) > 0) break;
    chosen.push_back(*std::move(gpu));
  }
  return chosen;
}

}  // namespace

absl::StatusOr<std::vector<Gpu>> ParseGpus(absl::string_view gpus, absl::string_view processes,
                                           const char* visible) {
  std::vector<Gpu> all;
  for (const std::vector<std::string>& row : CsvRows(gpus, 3)) {
    // Warnings come between the rows.
    if (int index = 0; absl::SimpleAtoi(row[0], &index)) {
      all.push_back(MakeGpu(row[0], row[1], row[2]));
    }
  }
  gpus = absl::StripAsciiWhitespace(gpus);
  if (all.empty() && !gpus.empty()) {
    return absl::UnavailableError(absl::StrCat("nvidia-smi lists no GPU, but says ", Quoted(gpus)));
  }
  for (const std::vector<std::string>& row : CsvRows(processes, 2)) {
    const auto gpu = std::ranges::find(all, row[0], &Gpu::uuid);
    if (gpu != all.end() && gpu->device.busy().empty()) {
      gpu->device.set_busy(absl::StrCat("in use by pid ", Printable(row[1])));
    }
  }
  return visible == nullptr ? all : VisibleGpus(all, visible);
}

absl::StatusOr<std::vector<Gpu>> ListGpus(const char* visible) {
  const absl::StatusOr<std::string> gpus = QueryNvidiaSmi("--query-gpu=index,uuid,name");
  if (absl::IsNotFound(gpus.status()) || (gpus.ok() && gpus->empty())) return std::vector<Gpu>();
  RETURN_IF_ERROR(gpus.status());
  ASSIGN_OR_RETURN(const std::string processes,
                   QueryNvidiaSmi("--query-compute-apps=gpu_uuid,pid"));
  return ParseGpus(*gpus, processes, visible);
}

std::vector<int> AllowedCpus() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

int64_t UsableMemory() {
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * getpagesize();
  return std::min(physical, CgroupMemoryLimit().value_or(physical));
}

}  // namespace muster
