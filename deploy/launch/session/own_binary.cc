#include "deploy/launch/session/own_binary.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status.h"

namespace muster {
namespace {

constexpr char kOwnFile[] = "/proc/self/exe";
constexpr size_t kBuildIdBytes = 10;

absl::string_view FindBuildId(const char* notes, size_t size, size_t alignment) {
  const auto aligned = [&](size_t offset) { return (offset + alignment - 1) & ~(alignment - 1); };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const size_t contents = aligned(at + sizeof(*note) + note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID) return {notes + contents, note->n_descsz};
    at = aligned(contents + note->n_descsz);
  }
  return "";
}

absl::string_view OwnBuildId() {
  absl::string_view id;
  const auto search = [](dl_phdr_info* program, size_t, void* result) {
    auto& found = *static_cast<absl::string_view*>(result);
    for (int i = 0; i < program->dlpi_phnum && found.empty(); ++i) {
      const ElfW(Phdr)& segment = program->dlpi_phdr[i];
      if (segment.p_type != PT_NOTE) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      const auto* notes = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
      found = FindBuildId(notes, segment.p_memsz, segment.p_align == 8 ? 8 : 4);
    }
    // This ends the search, since the program itself comes before any library.
    return 1;
  };
  dl_iterate_phdr(search, &id);
  return id;
}

}  // namespace

absl::StatusOr<OwnBinary> DescribeOwnBinary() {
  struct stat file {};
  if (stat(kOwnFile, &file) != 0) return ErrnoError("cannot find ", kOwnFile);
  const absl::string_view id = OwnBuildId();
  if (id.empty()) return absl::InternalError("this program was linked without --build-id");
  utsname system{};
  uname(&system);
  // Without a path, hosts only have one place fewer to look for this build.
  std::error_code ignored;
  return OwnBinary{
      .build = absl::StrCat(absl::BytesToHexString(id.substr(0, kBuildIdBytes)), "-", file.st_size),
      .size = file.st_size,
      .path = std::filesystem::read_symlink(kOwnFile, ignored),
      .platform = absl::StrCat(system.sysname, " ", system.machine)};
}

absl::StatusOr<std::string> ReadOwnBinary() { return ReadFile(kOwnFile); }

}  // namespace muster
