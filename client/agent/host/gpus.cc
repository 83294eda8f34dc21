#include "client/agent/host/gpus.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/getenv.h"
#include "base/run_program.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr absl::Duration kNvidiaSmiTimeout = absl::Seconds(30);
// nvidia-smi prints a line with these words in place of the row of a GPU that it cannot open.
constexpr absl::string_view kCannotOpenGpu = "the device handle for ";
// The driver itself takes up to several hundred MiB of an idle GPU.
constexpr int64_t kMostIdleGpuMemory = 1024 * kMiB;

// These follow kGpuFields.
enum GpuColumn { kIndex, kUuid, kUsed, kTotal, kMigMode, kDisplay, kState, kModel, kGpuColumns };
using GpuRow = std::vector<std::string>;

// Fails with NOT_FOUND if there is no nvidia-smi.
absl::StatusOr<std::string> QueryNvidiaSmi(const std::string& query) {
  ASSIGN_OR_RETURN(ProgramResult result,
                   RunProgram({"nvidia-smi", query, "--format=csv,noheader"}, kNvidiaSmiTimeout));
  // Whether a lost GPU changes the exit status depends on the driver's version.
  if (result.wait_status == 0 || absl::StrContains(result.output, kCannotOpenGpu)) {
    return std::move(result.output);
  }
  constexpr int kNoDevices = 6;
  if (WIFEXITED(result.wait_status) && WEXITSTATUS(result.wait_status) == kNoDevices) return "";
  return absl::UnavailableError(
      absl::StrCat("nvidia-smi failed: ", Quoted(absl::StripAsciiWhitespace(result.output))));
}

// Returns the rows that have `columns` cells. The last cell may hold commas.
std::vector<GpuRow> CsvRows(absl::string_view text, int columns) {
  std::vector<GpuRow> rows;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    GpuRow cells = absl::StrSplit(line, absl::MaxSplits(',', columns - 1));
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
    if (std::ssize(cells) == columns) rows.push_back(std::move(cells));
  }
  return rows;
}

Gpu MakeGpu(absl::string_view id, absl::string_view uuid, absl::string_view model) {
  Gpu gpu{.uuid = Printable(uuid), .mask_entry = Printable(id)};
  gpu.device.set_type("gpu");
  gpu.device.set_id(gpu.mask_entry);
  gpu.device.set_model(Printable(model));
  return gpu;
}

// Returns 0 for a cell such as "[N/A]", which a GPU without memory of its own has.
int64_t BytesInCell(absl::string_view cell) {
  uint32_t mebibytes = 0;
  return absl::SimpleAtoi(absl::StripSuffix(cell, "MiB"), &mebibytes) ? mebibytes * kMiB : 0;
}

bool IsMpsServer(const GpuRow& process) {
  return absl::EndsWith(process[2], "nvidia-cuda-mps-server");
}

// Returns Device.busy for a GPU that works.
std::string DescribeGpuUsers(const GpuRow& row, const std::vector<GpuRow>& processes) {
  const int64_t used = BytesInCell(row[kUsed]);
  for (const GpuRow& process : processes) {
    // An MPS server stays on every GPU after its clients have gone.
    if (process[0] != row[kUuid] || IsMpsServer(process)) continue;
    return absl::StrCat("in use by pid ", Printable(process[1]),
                        used > 0 ? absl::StrCat(" (", HumanBytes(used), ")") : "");
  }
  // Processes in other containers are not listed, but their memory is counted. So is a desktop's.
  const int64_t desktop = row[kDisplay] == "Enabled" ? BytesInCell(row[kTotal]) / 4 : 0;
  if (used <= std::max(kMostIdleGpuMemory, desktop)) return "";
  return absl::StrCat("in use by a process that is not visible here (", HumanBytes(used), ")");
}

Gpu GpuOfRow(const GpuRow& row, const std::vector<GpuRow>& processes, bool is_only_gpu) {
  Gpu gpu = MakeGpu(row[kIndex], absl::StartsWith(row[kUuid], "[") ? "" : row[kUuid], row[kModel]);
  gpu.memory_used = BytesInCell(row[kUsed]);
  gpu.memory_total = BytesInCell(row[kTotal]);
  for (const GpuRow& process : processes) {
    if (process[0] != row[kUuid]) continue;
    int pid = 0;
    gpu.processes.push_back({absl::SimpleAtoi(process[1], &pid) ? pid : 0, Printable(process[2])});
  }
  const auto fault = std::ranges::find_if(row, [](const std::string& cell) {
    return cell == "[GPU is lost]" || cell == "[GPU requires reset]";
  });
  if (fault != row.end() || gpu.uuid.empty()) {
    gpu.MarkUnusable("faulty: nvidia-smi says " + (fault == row.end() ? row[kUuid] : *fault));
  } else if (row[kMigMode] == "Enabled" && !is_only_gpu) {
    // A container that was given one instance sees just its GPU, and CUDA finds the instance there.
    gpu.MarkUnusable("split by MIG, so only instances that CUDA_VISIBLE_DEVICES names can be used");
  } else {
    gpu.device.set_busy(DescribeGpuUsers(row, processes));
  }
  return gpu;
}

// Newer drivers write "GPU3: 0000:3B:00.0: Unknown Error". Older ones give only the bus address,
// so the GPU takes the first index that has no row.
void AddUnopenedGpus(absl::string_view text, std::map<int, Gpu>& by_index) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const size_t at = line.find(kCannotOpenGpu);
    if (at == absl::string_view::npos) continue;
    const absl::string_view name =
        absl::StripPrefix(line.substr(at + kCannotOpenGpu.size()), "GPU");
    int index = 0;
    if (!absl::SimpleAtoi(name.substr(0, name.find(": ")), &index) || by_index.contains(index)) {
      index = 0;
      while (by_index.contains(index)) ++index;
    }
    Gpu& gpu = by_index[index] = MakeGpu(absl::StrCat(index), "", "unknown");
    gpu.MarkUnusable(absl::StrCat("faulty: ", absl::StripAsciiWhitespace(line)));
  }
}

// An entry is an index, the start of just one GPU's UUID, or a MIG instance.
std::optional<Gpu> FindGpu(const std::vector<Gpu>& all, absl::string_view entry) {
  if (absl::StartsWith(entry, "MIG-")) return MakeGpu(entry, entry, "MIG instance");
  int index = 0;
  const bool is_index = absl::SimpleAtoi(entry, &index);
  if (!is_index && !absl::StartsWith(entry, "GPU-")) return std::nullopt;
  const auto named = [&](const Gpu& gpu) {
    return is_index ? gpu.device.id() == absl::StrCat(index)
                    : absl::StartsWithIgnoreCase(gpu.uuid, entry);
  };
  const auto matches = std::ranges::count_if(all, named);
  auto found = std::ranges::find_if(all, named);
  // A UUID that no GPU has is taken for that of a GPU that cannot be opened.
  if (matches == 0 && !is_index) found = std::ranges::find(all, "", &Gpu::uuid);
  if (matches > 1 || found == all.end()) return std::nullopt;
  Gpu gpu = *found;
  const bool index_is_safe = gpu.mask_entry == gpu.device.id();
  gpu.device.set_id(Printable(entry));
  if (index_is_safe || !is_index) gpu.mask_entry = gpu.device.id();
  return gpu;
}

// CUDA ignores an invalid entry, such as -1, and all after it.
std::vector<Gpu> VisibleGpus(const std::vector<Gpu>& all, absl::string_view visible) {
  std::vector<Gpu> chosen;
  for (const absl::string_view entry : absl::StrSplit(visible, ',')) {
    std::optional<Gpu> gpu = FindGpu(all, absl::StripAsciiWhitespace(entry));
    if (!gpu) break;
    if (!gpu->uuid.empty() && std::ranges::count(chosen, gpu->uuid, &Gpu::uuid) > 0) break;
    chosen.push_back(*std::move(gpu));
  }
  return chosen;
}

bool IsOnPath(absl::string_view program) {
  const std::vector<std::string> directories = absl::StrSplit(GetEnv("PATH"), ':');
  return std::ranges::any_of(directories, [&](const std::string& directory) {
    return access(absl::StrCat(directory, "/", program).c_str(), X_OK) == 0;
  });
}

}  // namespace

void Gpu::MarkUnusable(absl::string_view why) {
  unusable = true;
  device.set_busy(Printable(why));
}

std::string Gpu::DescribeUse() const {
  return absl::StrCat("GPU ", device.id(), " is ", device.busy());
}

absl::StatusOr<std::vector<Gpu>> ParseGpus(absl::string_view gpus, absl::string_view processes,
                                           const char* visible) {
  const std::vector<GpuRow> rows = CsvRows(gpus, kGpuColumns);
  const std::vector<GpuRow> users = CsvRows(processes, 3);
  std::map<int, Gpu> by_index;
  for (const GpuRow& row : rows) {
    // Warnings come between the rows.
    if (int index = 0; absl::SimpleAtoi(row[kIndex], &index)) {
      by_index[index] = GpuOfRow(row, users, /*is_only_gpu=*/rows.size() == 1);
    }
  }
  gpus = absl::StripAsciiWhitespace(gpus);
  if (by_index.empty() && !gpus.empty()) {
    return absl::UnavailableError(absl::StrCat("nvidia-smi lists no GPU, but says ", Quoted(gpus)));
  }
  AddUnopenedGpus(gpus, by_index);

  // CUDA leaves out a GPU that it cannot use, and an MPS server has a numbering of its own.
  bool indices_may_shift = std::ranges::any_of(users, IsMpsServer);
  std::vector<Gpu> all;
  all.reserve(by_index.size());
  for (auto& [index, gpu] : by_index) {
    indices_may_shift |= gpu.unusable || index != std::ssize(all);
    all.push_back(std::move(gpu));
  }
  for (Gpu& gpu : all) {
    if (indices_may_shift && !gpu.uuid.empty()) gpu.mask_entry = gpu.uuid;
  }
  return visible == nullptr ? all : VisibleGpus(all, visible);
}

absl::StatusOr<std::vector<Gpu>> ListGpus(const char* visible) {
  const absl::StatusOr<std::string> gpus = QueryNvidiaSmi(absl::StrCat("--query-gpu=", kGpuFields));
  if (absl::IsNotFound(gpus.status()) || (gpus.ok() && gpus->empty())) return std::vector<Gpu>();
  RETURN_IF_ERROR(gpus.status());
  ASSIGN_OR_RETURN(const std::string processes,
                   QueryNvidiaSmi(absl::StrCat("--query-compute-apps=", kGpuProcessFields)));
  return ParseGpus(*gpus, processes, visible);
}

absl::StatusOr<std::map<std::string, v1::GpuUse>> MeasureGpus() {
  ASSIGN_OR_RETURN(const std::string text,
                   QueryNvidiaSmi("--query-gpu=uuid,utilization.gpu,memory.used"));
  std::map<std::string, v1::GpuUse> uses;
  for (const GpuRow& row : CsvRows(text, 3)) {
    int percent = 0;
    if (!absl::SimpleAtoi(absl::StripSuffix(row[1], "%"), &percent)) continue;
    uses[row[0]].set_percent(static_cast<float>(percent));
    uses[row[0]].set_memory(BytesInCell(row[2]));
  }
  return uses;
}

absl::StatusOr<std::map<std::string, std::vector<int>>> ListGpuProcessIds() {
  ASSIGN_OR_RETURN(const std::string text, QueryNvidiaSmi("--query-compute-apps=gpu_uuid,pid"));
  std::map<std::string, std::vector<int>> pids;
  for (const GpuRow& row : CsvRows(text, 2)) {
    if (int pid = 0; absl::SimpleAtoi(row[1], &pid)) pids[row[0]].push_back(pid);
  }
  return pids;
}

absl::Status CheckForUnlistedGpus() {
  if (IsOnPath("nvidia-smi")) return absl::OkStatus();
  if (access("/dev/nvidiactl", F_OK) == 0) {
    return absl::NotFoundError("it has NVIDIA's driver, but nvidia-smi is not on PATH");
  }
  if (access("/dev/kfd", F_OK) == 0 || IsOnPath("amd-smi") || IsOnPath("rocm-smi")) {
    return absl::UnimplementedError(
        "Muster cannot list AMD GPUs; give their number with --per-host N, and let each task pick "
        "its own by LOCAL_RANK");
  }
  return absl::OkStatus();
}

}  // namespace muster
