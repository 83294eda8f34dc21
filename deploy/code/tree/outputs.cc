#include "deploy/code/tree/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/tree/move_file.h"
#include "deploy/code/tree/tree_files.h"

namespace muster {
namespace {

// A zero byte follows each path in this file.
constexpr char kOutputListName[] = "outputs";
constexpr size_t kMostPathsNamed = 3;

class TreeSweeper {
 public:
  TreeSweeper(const TreePlace& place, const TreeIndex& index, const std::string& job_id)
      : place_(place),
        job_ran_(!job_id.empty()),
        label_(job_ran_ ? job_id : "idle"),
        link_base_(index.directory().empty() ? place.directory : index.directory()),
        links_(index.links().begin(), index.links().end()),
        earlier_outputs_(ReadOutputList(place)) {
    for (const TreeIndex::Part& part : index.parts()) {
      for (const TreeIndex::File& file : part.files()) {
        shipped_[file.path()] = &file;
        AddParents(file.path(), shipped_directories_);
      }
    }
    if (struct stat info{}; stat(place.index().c_str(), &info) == 0) {
      started_at_ = absl::TimeFromTimespec(info.st_mtim);
    }
  }

  SweptTree Sweep() {
    // A task may have put anything in the place of its own directory.
    if (struct stat info{}; lstat(place_.tree().c_str(), &info) == 0 && !S_ISDIR(info.st_mode)) {
      Fail("", absl::FailedPreconditionError("it is no longer a directory"));
    } else {
      SweepDirectory("");
    }
    SweepDirectory("..");
    AddNotes();
    return std::move(result_);
  }

 private:
  void SweepDirectory(const std::string& directory) {
    const std::string in_tree = place_.InTree(directory);
    // A task may have taken away the permissions, and what cannot be listed must not be deleted.
    if (access(in_tree.c_str(), R_OK | W_OK | X_OK) != 0 && errno != ENOENT &&
        chmod(in_tree.c_str(), S_IRWXU) != 0) {
      Fail(directory, ErrnoError("cannot list it"));
    }
    result_.directories.insert(directory);
    for (const DirectoryEntry& entry : ListDirectory(in_tree)) {
      if (directory == ".." && (entry.name == place_.name || entry.name == kTreeIndexName)) {
        continue;
      }
      if (entry.is_directory && entry.name == kBytecodeDirectory) continue;
      const std::string path = JoinPath(directory, entry.name);
      const absl::Status status = entry.is_directory ? SweepSubdirectory(path) : SweepFile(path);
      if (!status.ok()) Fail(path, status);
    }
  }

  absl::Status SweepSubdirectory(const std::string& path) {
    // After an error it is taken for no directory, and the move then fails.
    std::error_code error;
    if (!shipped_directories_.contains(path) &&
        !std::filesystem::is_directory(place_.OnHost(path), error)) {
      return MoveOut(path);
    }
    SweepDirectory(path);
    return absl::OkStatus();
  }

  absl::Status SweepFile(const std::string& path) {
    const std::string in_tree = place_.InTree(path);
    struct stat info {};
    if (lstat(in_tree.c_str(), &info) != 0) return ErrnoError("cannot read it");
    if (const auto found = shipped_.find(path); found != shipped_.end()) {
      const TreeIndex::File& file = *found->second;
      const bool same_stamp = HasSameStamp(info, file);
      const bool same_content = same_stamp || HasHash(in_tree, info, file.content_hash());
      if (same_stamp || (same_content && S_ISLNK(info.st_mode))) {
        result_.intact_files.insert(path);
        return absl::OkStatus();
      }
      // A power cut leaves a new file empty.
      if (same_content || !job_ran_ || info.st_size == 0) return RemoveAll(in_tree);
    }
    // The target is empty for what is no link.
    std::error_code error;
    const bool is_own_link =
        std::filesystem::read_symlink(in_tree, error).string() == JoinPath(link_base_, path);
    return is_own_link || HostHasSame(path, info) ? RemoveAll(in_tree) : MoveOut(path);
  }

  static bool HasHash(const std::string& path, const struct stat& info, uint64_t hash) {
    const absl::StatusOr<uint64_t> found = HashFileOrLink(path, info);
    return found.ok() && *found == hash;
  }

  bool HostHasSame(const std::string& path, const struct stat& in_tree) const {
    struct stat on_host {};
    if (lstat(place_.OnHost(path).c_str(), &on_host) != 0 || on_host.st_size != in_tree.st_size) {
      return false;
    }
    const absl::StatusOr<uint64_t> hash = HashFileOrLink(place_.InTree(path), in_tree);
    return hash.ok() && HasHash(place_.OnHost(path), on_host, *hash);
  }

  bool MayTakePlaceOf(const std::string& path) const {
    const bool is_data = HasPathOrParent(links_, path) ||
                         (shipped_.contains(path) && HasPathOrParent(earlier_outputs_, path));
    struct stat info {};
    return is_data && lstat(place_.OnHost(path).c_str(), &info) == 0 && !S_ISDIR(info.st_mode) &&
           absl::TimeFromTimespec(info.st_ctim) <= started_at_;
  }

  absl::Status MoveOut(const std::string& path) {
    const std::string from = place_.InTree(path);
    const std::string to = place_.OnHost(path);
    if (MayTakePlaceOf(path)) {
      const absl::Status kept = MoveWithoutReplacing(to, JoinPath(SetAside("replaced"), path));
      LOG_IF_ERROR(kept);
      if (kept.ok()) replaced_.push_back(Quoted(path));
    }
    absl::Status moved = MoveWithoutReplacing(from, to);
    if (moved.ok()) {
      result_.moved.push_back(path);
      if (!HasPathOrParent(earlier_outputs_, path)) LOG_IF_ERROR(AddToOutputList(path));
    }
    // A job whose host was lost and taken back is swept more than once.
    for (int number = 1; absl::IsAlreadyExists(moved); ++number) {
      moved = MoveWithoutReplacing(
          from, absl::StrCat(to, ".muster-", label_, number > 1 ? absl::StrCat(".", number) : ""));
      if (moved.ok()) put_beside_.push_back(Quoted(path));
    }
    if (moved.ok()) return moved;
    RETURN_IF_ERROR(MoveWithoutReplacing(from, JoinPath(SetAside("unplaced"), path)));
    unplaced_.push_back(Quoted(path));
    why_unplaced_.Update(moved);
    return absl::OkStatus();
  }

  // Returns where the job's files of that kind are set aside. It ends with the tree's name, so that
  // "../NAME" stays with them.
  std::string SetAside(absl::string_view kind) const {
    return place_.Own(absl::StrCat(kind, "/", label_, "/", place_.name));
  }

  absl::Status AddToOutputList(const std::string& path) const {
    ASSIGN_OR_RETURN(const Fd list,
                     OpenFile(place_.Own(kOutputListName), O_WRONLY | O_CREAT | O_APPEND));
    return WriteAll(list.get(), path + '\0');
  }

  void Fail(const std::string& path, const absl::Status& why) {
    if (!result_.is_clean) return;
    result_.is_clean = false;
    result_.notes.push_back(absl::StrCat("some outputs stay in ", Printable(place_.tree()), ": ",
                                         Quoted(path), ": ", why.message()));
  }

  void AddNotes() {
    if (!put_beside_.empty()) {
      result_.notes.push_back(absl::StrCat(
          "the working directory keeps its own ", ListSome(put_beside_, kMostPathsNamed),
          "; what the job wrote is beside each, as NAME.muster-", label_));
    }
    if (!unplaced_.empty()) {
      result_.notes.push_back(absl::StrCat(why_unplaced_.message(), "; look for ",
                                           ListSome(unplaced_, kMostPathsNamed), " in ",
                                           Printable(SetAside("unplaced"))));
    }
    if (!replaced_.empty()) {
      result_.notes.push_back(
          absl::StrCat("the job replaced ", ListSome(replaced_, kMostPathsNamed),
                       "; what was there before is in ", Printable(SetAside("replaced"))));
    }
  }

  const TreePlace& place_;
  const bool job_ran_;
  const std::string label_;
  // The job may have spelled the working directory differently, as through a link.
  const std::string link_base_;
  const PathSet links_;
  const PathSet earlier_outputs_;
  absl::flat_hash_map<absl::string_view, const TreeIndex::File*> shipped_;
  PathSet shipped_directories_;
  // When the tree was completed, by the file system's clock.
  absl::Time started_at_ = absl::InfinitePast();
  SweptTree result_;
  // These hold quoted paths.
  std::vector<std::string> put_beside_;
  std::vector<std::string> replaced_;
  std::vector<std::string> unplaced_;
  absl::Status why_unplaced_;
};

}  // namespace

SweptTree SweepTree(const TreePlace& place, const TreeIndex& index, const std::string& job_id) {
  return TreeSweeper(place, index, job_id).Sweep();
}

PathSet ReadOutputList(const TreePlace& place) {
  // There is no list before the first output, and without one fewer files are replaced.
  return absl::StrSplit(ReadFile(place.Own(kOutputListName)).value_or(""), '\0', absl::SkipEmpty());
}

}  // namespace muster
