#include "client/inspect/python/runtime.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "client/inspect/python/loaded_elf.h"

namespace muster::inspect {
namespace {

struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;
  bool prerelease = false;
};

// Returns the objects in the loader's order of search. The program comes first, because a variable
// that it has copied from a library lives in the program.
std::vector<LoadedElf> OpenCandidates(Memory& memory, const std::vector<Mapping>& mappings,
                                      Address program_code) {
  constexpr size_t kMostCandidates = 16;
  const Mapping* program = FindMapping(mappings, program_code);
  std::vector<LoadedElf> objects;
  for (const Mapping& mapping : mappings) {
    const bool is_program = program != nullptr && mapping.path == program->path;
    const bool has_pythons_name = absl::StartsWith(mapping.file_name(), "libpython") ||
                                  absl::StartsWith(mapping.file_name(), "python");
    if (mapping.file_offset != 0 || !(is_program || has_pythons_name)) continue;
    if (const std::optional<LoadedElf> elf = LoadedElf::Open(memory, mapping.start)) {
      objects.insert(is_program ? objects.begin() : objects.end(), *elf);
    }
    if (objects.size() == kMostCandidates) break;
  }
  return objects;
}

// Before 3.11 no symbol holds the version. But Python formats sys.version, as it starts, in a
// static buffer: "3.9.2 (default, ..." or "3.9.2 | packaged by ...".
std::optional<Version> ScanForVersion(Memory& memory, const LoadedElf& elf) {
  constexpr uint64_t kMostBytes = 4 << 20;
  std::string bytes(std::min(elf.zeroed_size(), kMostBytes), '\0');
  if (!memory.Read(elf.zeroed_start(), bytes.size(), bytes.data())) return std::nullopt;
  for (size_t at = bytes.find("3."); at != std::string::npos; at = bytes.find("3.", at + 1)) {
    Version version{.major = 3};
    int length = 0;
    const std::string text = bytes.substr(at, 24);
    // NOLINTNEXTLINE(cert-err34-c): the widths keep the numbers in range.
    if (std::sscanf(text.c_str(), "3.%2d.%2d%n", &version.minor, &version.patch, &length) != 2) {
      continue;
    }
    const absl::string_view rest = absl::string_view(text).substr(length);
    if (absl::StartsWith(rest, " (") || absl::StartsWith(rest, " |") ||
        absl::StartsWith(rest, "+ ")) {
      return version;
    }
  }
  return std::nullopt;
}

std::optional<Version> ReadVersion(Memory& memory, const LoadedElf& elf) {
  const Address symbol = elf.Find("Py_Version");
  if (symbol == 0) return ScanForVersion(memory, elf);
  uint32_t hex = 0;
  if (!memory.Read(symbol, hex)) return std::nullopt;
  // The layout is fixed from the first release candidate on, whose level is 0xC.
  return Version{.major = static_cast<int>(hex >> 24),
                 .minor = static_cast<int>((hex >> 16) & 0xff),
                 .patch = static_cast<int>((hex >> 8) & 0xff),
                 .prerelease = ((hex >> 4) & 0xf) < 0xC};
}

// Takes the process's own word for the offsets that it publishes, since a patch release may move
// a field. A field that it does not publish is taken to move with its neighbour.
absl::Status AdoptPublishedOffsets(Memory& memory, Address runtime, Layout& layout) {
  absl::Status corrupt = absl::DataLossError("Python's table of offsets is not valid");
  struct {
    char cookie[8];
    uint64_t version;
    uint64_t free_threaded;
  } header;
  if (!memory.Read(runtime, header) || absl::string_view(header.cookie, 8) != "xdebugpy") {
    return corrupt;
  }
  if (header.free_threaded != 0) {
    return absl::UnimplementedError("Muster cannot read a free-threaded build of Python");
  }
  constexpr uint64_t kLargestOffset = 1 << 24;
  const Layout built = layout;
  for (const auto& [member, position] : built.published) {
    uint64_t offset = 0;
    if (!memory.Read(runtime + position, offset) || offset > kLargestOffset) return corrupt;
    layout.*member = static_cast<int>(offset);
  }
  layout.runtime_main_thread += layout.runtime_interpreters - built.runtime_interpreters;
  layout.gil_switches += layout.gil_locked - built.gil_locked;
  layout.thread_exceptions += layout.thread_pthread - built.thread_pthread;
  layout.thread_data_top += layout.thread_pthread - built.thread_pthread;
  layout.thread_data_limit += layout.thread_pthread - built.thread_pthread;
  return absl::OkStatus();
}

absl::StatusOr<Layout> ChooseLayout(Memory& memory, Address runtime, const Version& version) {
  static const auto& layouts = *new std::vector<Layout>{
#include "client/inspect/python/layouts.inc"
  };
  if (version.prerelease) {
    return absl::UnimplementedError("Muster cannot read an alpha or beta release of Python");
  }
  for (const Layout& known : layouts) {
    if (version.major != 3 || version.minor != known.minor) continue;
    Layout layout = known;
    if (!layout.published.empty()) RETURN_IF_ERROR(AdoptPublishedOffsets(memory, runtime, layout));
    return layout;
  }
  return absl::UnimplementedError(absl::StrCat("Muster reads Python 3.", layouts.front().minor,
                                               " to 3.", layouts.back().minor, ", and this is ",
                                               version.major, ".", version.minor));
}

}  // namespace

RuntimeSearch FindRuntime(Memory& memory, const std::vector<Mapping>& mappings,
                          Address program_code) {
  const std::vector<LoadedElf> objects = OpenCandidates(memory, mappings, program_code);
  const auto find = [&](absl::string_view name) -> Address {
    for (const LoadedElf& elf : objects) {
      if (const Address address = elf.Find(name)) return address;
    }
    return 0;
  };
  const auto python = std::find_if(objects.begin(), objects.end(), [](const LoadedElf& elf) {
    return elf.Find("Py_GetVersion") != 0;
  });
  if (python == objects.end()) return {};
  const Address address = find("_PyRuntime");
  if (address == 0) return {.runtime = absl::UnimplementedError("this Python is too old to read")};
  const std::optional<Version> version = ReadVersion(memory, *python);
  if (!version) return {.runtime = absl::UnavailableError("Python has not started yet")};

  const std::string text = absl::StrCat(version->major, ".", version->minor, ".", version->patch);
  absl::StatusOr<Layout> layout = ChooseLayout(memory, address, *version);
  if (!layout.ok()) return {text, layout.status()};
  return {text, Runtime{.layout = *std::move(layout),
                        .address = address,
                        .machine_code = find("Py_GetVersion"),
                        .none = find("_Py_NoneStruct"),
                        .code_type = find("PyCode_Type"),
                        .dict_type = find("PyDict_Type"),
                        .int_type = find("PyLong_Type"),
                        .float_type = find("PyFloat_Type"),
                        .iterator_types = {find("PyRangeIter_Type"), find("PyListIter_Type"),
                                           find("PyTupleIter_Type"), find("PyEnum_Type")}}};
}

}  // namespace muster::inspect
