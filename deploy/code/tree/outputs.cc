#include "deploy/code/tree/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/tree/move_file.h"
#include "deploy/code/tree/tree_files.h"

namespace muster {
namespace {

// A zero byte follows each path in this file. It has no version, and other releases read it, so a
// new format must take a new name.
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
    if (job_ran_) FollowRenamedLinks();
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
  // A task that renamed last.pt to previous.pt has renamed only the link, which would soon lead to
  // the new last.pt. So the host's file or directory takes that link's place, as an output.
  void FollowRenamedLinks() const {
    PathSet targets;
    for (const std::string& path : links_) {
      if (!IsOwnLink(path) &&
          (IsUnchangedOnHost(path) || IsDirectoryOnHost(path) || ReplacedLinkLast(path))) {
        targets.insert(JoinPath(link_base_, path));
      }
    }
    std::vector<std::string> directories = {place_.root};
    while (!directories.empty() && !targets.empty()) {
      const std::string directory = std::move(directories.back());
      directories.pop_back();
      for (const DirectoryEntry& entry : ListDirectory(directory)) {
        const std::string link = JoinPath(directory, entry.name);
        if (entry.is_directory) directories.push_back(link);
        const auto found = targets.find(TargetOf(link));
        if (found == targets.end()) continue;
        // It may also be the snapshot's link, or a task's own, which is no older than the tree.
        struct stat info {};
        if (shipped_.contains(absl::StripPrefix(link, place_.tree() + "/")) ||
            lstat(link.c_str(), &info) != 0 ||
            absl::TimeFromTimespec(info.st_mtim) >= started_at_) {
          continue;
        }
        LOG_IF_ERROR(ReplaceLinkByTarget(link, *found));
        targets.erase(found);
      }
    }
  }

  // The link stays if the target cannot be renamed, as a mount point cannot.
  static absl::Status ReplaceLinkByTarget(const std::string& link, const std::string& target) {
    RETURN_IF_ERROR(RemoveAll(link));
    if (rename(target.c_str(), link.c_str()) == 0) return absl::OkStatus();
    absl::Status why = ErrnoError("cannot move ", Printable(target));
    PLOG_IF(WARNING, symlink(target.c_str(), link.c_str()) != 0) << "cannot restore " << link;
    return why;
  }

  bool IsDirectoryOnHost(const std::string& path) const {
    struct stat info {};
    return lstat(place_.OnHost(path).c_str(), &info) == 0 && S_ISDIR(info.st_mode);
  }

  // Returns an empty target for what is no link.
  static std::string TargetOf(const std::string& path) {
    std::error_code error;
    return std::filesystem::read_symlink(path, error);
  }

  bool IsOwnLink(const std::string& path) const {
    return TargetOf(place_.InTree(path)) == JoinPath(link_base_, path);
  }

  void SweepDirectory(const std::string& directory) {
    const std::string in_tree = place_.InTree(directory);
    // A task may have taken away the permissions, and what cannot be listed must not be deleted.
    if (access(in_tree.c_str(), R_OK | W_OK | X_OK) != 0 && errno != ENOENT &&
        chmod(in_tree.c_str(), S_IRWXU) != 0) {
      Fail(directory, ErrnoError("cannot list it"));
    }
    result_.directories.insert(directory);
    const absl::StatusOr<std::vector<DirectoryEntry>> entries = ReadDirectory(in_tree);
    if (!entries.ok()) {
      Fail(directory, entries.status());
      return;
    }
    // If this fails, so does each use of it.
    const Fd opened(open(in_tree.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    for (const DirectoryEntry& entry : *entries) {
      if (directory == ".." && (entry.name == place_.name || entry.name == kTreeIndexName)) {
        continue;
      }
      if (entry.is_directory && entry.name == kBytecodeDirectory) continue;
      const std::string path = JoinPath(directory, entry.name);
      const absl::Status status =
          entry.is_directory ? SweepSubdirectory(path) : SweepFile(opened, path);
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

  absl::Status SweepFile(const Fd& parent, const std::string& path) {
    const std::string in_tree = place_.InTree(path);
    struct stat info {};
    if (fstatat(parent.get(), std::string(LastName(path)).c_str(), &info, AT_SYMLINK_NOFOLLOW) !=
        0) {
      return ErrnoError("cannot read it");
    }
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
    return IsOwnLink(path) || HostHasSame(path, info) ? RemoveAll(in_tree) : MoveOut(path);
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
    if (S_ISLNK(in_tree.st_mode)) {
      return S_ISLNK(on_host.st_mode) &&
             TargetOf(place_.InTree(path)) == TargetOf(place_.OnHost(path));
    }
    return S_ISREG(in_tree.st_mode) && S_ISREG(on_host.st_mode) &&
           HaveSameBytes(place_.InTree(path), place_.OnHost(path));
  }

  // Checkpoints are large and often of one size, so this stops at the first difference.
  static bool HaveSameBytes(const std::string& first_path, const std::string& second_path) {
    const absl::StatusOr<Fd> first = OpenFile(first_path, O_RDONLY | O_NONBLOCK);
    const absl::StatusOr<Fd> second = OpenFile(second_path, O_RDONLY | O_NONBLOCK);
    constexpr size_t kChunkBytes = 65536;
    std::string a(kChunkBytes, '\0');
    std::string b(kChunkBytes, '\0');
    // An error counts as a difference, so both files are kept.
    while (first.ok() && second.ok()) {
      const ssize_t count = read(first->get(), a.data(), a.size());
      if (count < 0 || read(second->get(), b.data(), b.size()) != count || a != b) return false;
      if (count == 0) return true;
    }
    return false;
  }

  // Returns whether the host's file is one that the job was given, or an earlier job's.
  bool MayTakePlaceOf(const std::string& path) const {
    if (ReplacedLinkLast(path)) return true;
    if (!IsUnchangedOnHost(path)) return false;
    if (HasPathOrParent(links_, path)) return true;
    const auto shipped = shipped_.find(path);
    if (shipped == shipped_.end()) return false;
    struct stat info {};
    return HasPathOrParent(earlier_outputs_, path) ||
           (lstat(place_.OnHost(path).c_str(), &info) == 0 &&
            HasHash(place_.OnHost(path), info, shipped->second->content_hash()));
  }

  // Returns whether the job has put a file in the place of its link to the host's, and wrote that
  // after the host's last change. That change may have been the job's own, through the link.
  bool ReplacedLinkLast(const std::string& path) const {
    struct stat in_tree {};
    struct stat on_host {};
    return links_.contains(path) && lstat(place_.InTree(path).c_str(), &in_tree) == 0 &&
           lstat(place_.OnHost(path).c_str(), &on_host) == 0 && S_ISREG(in_tree.st_mode) &&
           S_ISREG(on_host.st_mode) &&
           absl::TimeFromTimespec(in_tree.st_mtim) >= absl::TimeFromTimespec(on_host.st_ctim);
  }

  // Returns false for a directory.
  bool IsUnchangedOnHost(const std::string& path) const {
    struct stat info {};
    return lstat(place_.OnHost(path).c_str(), &info) == 0 && !S_ISDIR(info.st_mode) &&
           absl::TimeFromTimespec(info.st_ctim) <= started_at_;
  }

  absl::Status MoveOut(const std::string& path) {
    const std::string from = place_.InTree(path);
    const std::string to = place_.OnHost(path);
    const bool replaces = MayTakePlaceOf(path);
    if (replaces) {
      const absl::Status kept = MoveToFreeName(to, JoinPath(SetAside("replaced"), path)).status();
      LOG_IF_ERROR(kept);
      if (kept.ok()) replaced_.push_back(Quoted(path));
    }
    absl::Status moved = MoveWithoutReplacing(from, to);
    if (moved.ok()) {
      result_.moved.push_back(path);
      // A shipped file that a job has rewritten is still the user's, who may edit it next.
      const bool is_users = replaces && shipped_.contains(path);
      if (!is_users && !HasPathOrParent(earlier_outputs_, path)) {
        LOG_IF_ERROR(AddToOutputList(path));
      }
    }
    if (absl::IsAlreadyExists(moved)) {
      const auto beside = MoveToFreeName(from, absl::StrCat(to, ".muster-", label_));
      moved = beside.status();
      if (beside.ok()) {
        not_replaced_.push_back(Quoted(path));
        put_beside_.push_back(Quoted(JoinPath(ParentPath(path), LastName(*beside))));
      }
    }
    if (moved.ok()) return moved;
    RETURN_IF_ERROR(MoveToFreeName(from, JoinPath(SetAside("unplaced"), path)).status());
    unplaced_.push_back(Quoted(path));
    why_unplaced_.Update(moved);
    return absl::OkStatus();
  }

  // A job whose host was lost and taken back is swept more than once, so this may add a number to
  // `to`. It returns the path that it used.
  static absl::StatusOr<std::string> MoveToFreeName(const std::string& from,
                                                    const std::string& to) {
    for (int number = 1;; ++number) {
      std::string name = number == 1 ? to : absl::StrCat(to, ".", number);
      const absl::Status moved = MoveWithoutReplacing(from, name);
      if (moved.ok()) return name;
      if (!absl::IsAlreadyExists(moved)) return moved;
    }
  }

  std::string SetAside(absl::string_view kind) const { return place_.SetAside(kind, label_); }

  absl::Status AddToOutputList(const std::string& path) const {
    ASSIGN_OR_RETURN(const Fd list,
                     OpenFile(place_.Own(kOutputListName), O_WRONLY | O_CREAT | O_APPEND));
    return WriteAll(list.get(), path + '\0');
  }

  void Fail(const std::string& path, const absl::Status& why) {
    if (!result_.is_clean) return;
    result_.is_clean = false;
    result_.notes.push_back(
        absl::StrCat("some outputs could not be moved to the working directory, and are still in ",
                     Printable(place_.tree()), ": ", Quoted(path), ": ", why.message()));
  }

  void AddNotes() {
    if (!put_beside_.empty()) {
      result_.notes.push_back(absl::StrCat(
          "the working directory keeps its own ", ListSome(not_replaced_, kMostPathsNamed),
          ", and the next run will find that; what this job wrote last is saved as ",
          ListSome(put_beside_, kMostPathsNamed)));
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
  std::vector<std::string> not_replaced_;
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
