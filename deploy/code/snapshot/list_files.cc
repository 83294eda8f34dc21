#include "deploy/code/snapshot/list_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/ignore_file.h"
#include "deploy/code/paths.h"
#include "deploy/code/snapshot/git.h"

namespace muster {
namespace {

// Adds the files of the repository at `part` of `directory`, and of those nested in it.
absl::Status AddRepository(Git& git, const std::string& directory, const std::string& part,
                           const std::vector<std::string>& rules, std::vector<ProjectFile>& files) {
  ASSIGN_OR_RETURN(const std::vector<std::string> listed,
                   git.ListFiles(JoinPath(directory, part), rules));
  for (const std::string& name : listed) {
    std::string path = JoinPath(part, absl::StripSuffix(name, "/"));
    if (!CheckSnapshotPath(path).ok()) continue;
    const std::string whole_path = JoinPath(directory, path);
    struct stat info {};
    if (lstat(whole_path.c_str(), &info) != 0) {
      // git still lists a tracked file that has been deleted.
      if (errno == ENOENT || errno == ENOTDIR) continue;
      return ErrnoError("cannot read ", Quoted(path));
    }
    if (S_ISDIR(info.st_mode) && PathExists(whole_path + "/.git")) {
      RETURN_IF_ERROR(AddRepository(git, directory, path, {}, files));
    } else if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)) {
      files.push_back({std::move(path), info.st_size, info.st_mode});
    }
  }
  return absl::OkStatus();
}

// git lists a file that is being merged once for each side. It also lists the tracked files of a
// directory that a link has replaced.
void DropRepeats(std::vector<ProjectFile>& files) {
  std::ranges::sort(files, {}, &ProjectFile::path);
  const auto same_path = [](const auto& a, const auto& b) { return a.path == b.path; };
  files.erase(std::unique(files.begin(), files.end(), same_path), files.end());
  PathSet links;
  for (const ProjectFile& file : files) {
    if (S_ISLNK(file.mode)) links.insert(file.path);
  }
  std::erase_if(files, [&](auto& file) { return HasPathOrParent(links, ParentPath(file.path)); });
}

// If there is no file under `path`, this adds the directories at its ends and returns true.
bool AddIfEmpty(const std::string& directory, const std::string& path,
                std::vector<std::string>& found) {
  const std::vector<DirectoryEntry> entries = ListDirectory(JoinPath(directory, path));
  const size_t count_before = found.size();
  const bool empty = std::ranges::all_of(entries, &DirectoryEntry::is_directory) &&
                     std::ranges::all_of(entries, [&](const DirectoryEntry& entry) {
                       return AddIfEmpty(directory, JoinPath(path, entry.name), found);
                     });
  if (!empty) found.resize(count_before);
  if (entries.empty() && CheckSnapshotPath(path).ok()) found.push_back(path);
  return empty;
}

// git knows only files, but a program may expect an empty directory such as logs/.
std::vector<std::string> FindEmptyDirectories(const std::string& directory,
                                              const std::vector<ProjectFile>& files) {
  PathSet known = {""};
  for (const ProjectFile& file : files) AddParents(file.path, known);
  std::vector<std::string> found;
  for (const std::string& parent : known) {
    for (const DirectoryEntry& entry : ListDirectory(JoinPath(directory, parent))) {
      const std::string path = JoinPath(parent, entry.name);
      if (entry.is_directory && !known.contains(path)) AddIfEmpty(directory, path, found);
    }
  }
  std::ranges::sort(found);
  return found;
}

// Applies the rules to tracked files and nested repositories, which git's listing has spared.
absl::Status DropIgnored(Git& git, const std::string& rule_file, ProjectFiles& project) {
  std::vector<std::string> paths;
  paths.reserve(project.files.size() + project.empty_directories.size());
  for (const ProjectFile& file : project.files) paths.push_back(file.path);
  for (const std::string& path : project.empty_directories) paths.push_back(path + "/");
  ASSIGN_OR_RETURN(const std::vector<std::string> listed, git.Ignored(rule_file, paths));
  const PathSet ignored(listed.begin(), listed.end());
  std::erase_if(project.files, [&](auto& file) { return ignored.contains(file.path); });
  std::erase_if(project.empty_directories,
                [&](auto& path) { return ignored.contains(path + "/"); });
  return absl::OkStatus();
}

}  // namespace

int64_t ProjectFiles::TotalBytes() const {
  int64_t total = 0;
  for (const ProjectFile& file : files) total += file.size;
  return total;
}

absl::StatusOr<ProjectFiles> ListProjectFiles(const std::string& directory,
                                              const std::string& state_dir) {
  // The state directory holds tickets and the values of --env. After an error the path is empty.
  std::error_code error;
  const PathSet state = {std::filesystem::relative(state_dir, directory, error).string()};
  if (state.contains(".")) {
    return InvalidArgument(
        "this directory is also Muster's state directory, whose secrets must not be copied; choose "
        "another with --state-dir");
  }
  std::string scratch = state_dir + "/git.XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return ErrnoError("cannot write to ", state_dir);
  const absl::Cleanup remove_scratch = [&] { LOG_IF_ERROR(RemoveAll(scratch)); };
  Git git(scratch);

  ASSIGN_OR_RETURN(const std::vector<std::string> rules,
                   ReadIgnoreRules(JoinPath(directory, kIgnoreFile)));
  ProjectFiles project;
  RETURN_IF_ERROR(AddRepository(git, directory, "", rules, project.files));
  DropRepeats(project.files);
  project.empty_directories = FindEmptyDirectories(directory, project.files);
  if (!rules.empty()) {
    RETURN_IF_ERROR(ReplaceFile(scratch + "/rules", absl::StrJoin(rules, "\n") + "\n"));
    RETURN_IF_ERROR(DropIgnored(git, scratch + "/rules", project));
  }
  std::erase_if(project.files, [&](auto& file) { return HasPathOrParent(state, file.path); });
  std::erase_if(project.empty_directories,
                [&](auto& path) { return HasPathOrParent(state, path); });
  return project;
}

}  // namespace muster
