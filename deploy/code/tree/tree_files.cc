#include "deploy/code/tree/tree_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/paths.h"

namespace muster {
namespace {

// A file system's clock may tick only once in two seconds. A file is dated back by more, so that
// even a write in the same tick changes its time.
constexpr absl::Duration kBackdating = absl::Seconds(3);

int64_t NanosOf(const timespec& time) { return absl::ToUnixNanos(absl::TimeFromTimespec(time)); }

uint64_t HashOfLink(const std::string& target) {
  // The seed keeps a link apart from a file that has the same bytes.
  return XXH3_64bits_withSeed(target.data(), target.size(), S_IFLNK);
}

}  // namespace

TreeWriter::TreeWriter(Fd root)
    : root_(std::move(root)), hash_(CHECK_NOTNULL(XXH3_createState()), XXH3_freeState) {}

absl::StatusOr<int> TreeWriter::EnterDirectory(absl::string_view path) {
  if (path.empty()) return root_.get();
  if (path == directory_path_) return directory_.get();
  Fd directory;
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(path, '/'))) {
    const int parent = directory.valid() ? directory.get() : root_.get();
    const auto enter = [&] {
      return openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    };
    int child = enter();
    if (child < 0 && errno == ENOENT && mkdirat(parent, name.c_str(), ACCESSPERMS) == 0) {
      child = enter();
    }
    if (child < 0) return ErrnoError("cannot make the directory ", Quoted(path));
    directory.Reset(child);
  }
  directory_path_ = std::string(path);
  directory_ = std::move(directory);
  return directory_.get();
}

absl::Status TreeWriter::MakeDirectory(const std::string& path) {
  RETURN_IF_ERROR(CheckSnapshotPath(path));
  const absl::Status entered = EnterDirectory(path).status();
  // That is the code for a link or a file in the way.
  return absl::IsFailedPrecondition(entered) ? absl::OkStatus() : entered;
}

absl::Status TreeWriter::Begin(const Block::Entry& entry) {
  RETURN_IF_ERROR(EndFile());
  RETURN_IF_ERROR(CheckSnapshotPath(entry.path()));
  ASSIGN_OR_RETURN(const int directory, EnterDirectory(ParentPath(entry.path())));
  const std::string name(LastName(entry.path()));
  TreeIndex::File& file = *part_.add_files();
  file.set_path(entry.path());
  if (entry.is_link()) {
    file.set_content_hash(HashOfLink(entry.data()));
    if (symlinkat(entry.data().c_str(), directory, name.c_str()) == 0) return absl::OkStatus();
  } else {
    XXH3_64bits_reset(hash_.get());
    file_.Reset(openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file_.valid() && fchmod(file_.get(), entry.mode() & ACCESSPERMS) == 0) {
      return absl::OkStatus();
    }
  }
  return ErrnoError("cannot write ", Quoted(entry.path()));
}

absl::Status TreeWriter::EndFile() {
  if (!file_.valid()) return absl::OkStatus();
  TreeIndex::File& file = *part_.mutable_files()->rbegin();
  const timespec past = absl::ToTimespec(absl::Now() - kBackdating);
  const std::array times = {past, past};
  struct stat info {};
  // NFS may report a full disk only on close.
  if (futimens(file_.get(), times.data()) != 0 || fstat(file_.get(), &info) != 0 ||
      close(file_.Release()) != 0) {
    return ErrnoError("cannot write ", Quoted(file.path()));
  }
  file.set_size(info.st_size);
  file.set_modified_ns(NanosOf(info.st_mtim));
  file.set_changed_ns(NanosOf(info.st_ctim));
  file.set_content_hash(XXH3_64bits_digest(hash_.get()));
  return absl::OkStatus();
}

absl::Status TreeWriter::Write(const std::string& block_bytes) {
  Block block;
  if (!block.ParseFromString(block_bytes)) return absl::DataLossError("a block cannot be read");
  for (const Block::Entry& entry : block.entries()) {
    if (!entry.path().empty()) {
      RETURN_IF_ERROR(Begin(entry));
      if (entry.is_link()) continue;
    }
    if (!file_.valid()) return absl::DataLossError("a block continues no file");
    XXH3_64bits_update(hash_.get(), entry.data().data(), entry.data().size());
    if (const absl::Status written = WriteAll(file_.get(), entry.data()); !written.ok()) {
      return Annotate(written, Quoted(part_.files().rbegin()->path()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TreeIndex::Part> TreeWriter::EndPart() {
  RETURN_IF_ERROR(EndFile());
  return std::exchange(part_, {});
}

bool HasSameStamp(const struct stat& info, const TreeIndex::File& file) {
  return S_ISREG(info.st_mode) && info.st_size == file.size() &&
         NanosOf(info.st_mtim) == file.modified_ns() && NanosOf(info.st_ctim) == file.changed_ns();
}

absl::StatusOr<uint64_t> HashFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NONBLOCK));
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return absl::FailedPreconditionError(Quoted(path) + " is not a regular file");
  }
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(
      CHECK_NOTNULL(XXH3_createState()), XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  std::array<char, 65536> buffer;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()))) {
    if (count < 0) return ErrnoError("cannot read ", Quoted(path));
    XXH3_64bits_update(hash.get(), buffer.data(), count);
  }
  return XXH3_64bits_digest(hash.get());
}

absl::StatusOr<uint64_t> HashFileOrLink(const std::string& path, const struct stat& info) {
  if (!S_ISLNK(info.st_mode)) return HashFile(path);
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + Quoted(path));
  return HashOfLink(target);
}

}  // namespace muster
