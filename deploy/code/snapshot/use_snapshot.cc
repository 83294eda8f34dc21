#include "deploy/code/snapshot/use_snapshot.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"
#include "deploy/code/tree/job_tree.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::string NormalPath(absl::string_view path) {
  const std::string normal = std::filesystem::path(std::string(path)).lexically_normal();
  return std::string(absl::StripSuffix(normal, "/"));
}

// Returns the rest of `path`, if that is `directory` or under it.
std::optional<std::string> PathWithin(absl::string_view directory, absl::string_view path) {
  const std::string normal = NormalPath(path) + "/";
  absl::string_view rest = normal;
  if (!absl::ConsumePrefix(&rest, NormalPath(directory) + "/")) return std::nullopt;
  return std::string(absl::StripSuffix(rest, "/"));
}

// Translates the launcher's paths into those of the job's tree.
class PathMapper {
 public:
  PathMapper(const TakenSnapshot& taken, const std::string& source, std::string tree)
      : files_(taken.paths), sources_{source}, tree_(std::move(tree)) {
    for (const std::string& path : files_) AddParents(path, directories_);
    // Installers write the path without its links.
    std::error_code error;
    const std::string physical = std::filesystem::canonical(source, error);
    if (!error) sources_.push_back(physical);
  }

  // These return nothing unless the snapshot has such a file, or such a directory.
  std::optional<std::string> File(absl::string_view path) const { return Map(path, files_); }
  std::optional<std::string> Directory(absl::string_view path) const {
    return Map(path, directories_);
  }

 private:
  std::optional<std::string> Map(absl::string_view path, const PathSet& shipped) const {
    for (const std::string& source : sources_) {
      const std::optional<std::string> rest = PathWithin(source, path);
      if (rest && shipped.contains(*rest)) return JoinPath(tree_, *rest);
    }
    return std::nullopt;
  }

  const PathSet& files_;
  PathSet directories_ = {""};
  std::vector<std::string> sources_;
  const std::string tree_;
};

// Returns the directories that a file of site-packages adds to Python's search. A .pth file has one
// on each line. The finder that setuptools writes has the path of each package in quotes.
std::vector<std::string> DirectoriesAddedBy(const std::string& path) {
  const bool is_finder =
      absl::StartsWith(LastName(path), "__editable__") && absl::EndsWith(path, "_finder.py");
  if (!is_finder && !absl::EndsWith(path, ".pth")) return {};
  // Python skips a file that it cannot read, too.
  const std::string text = ReadFile(path, kMiB).value_or("");
  std::vector<std::string> directories;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!is_finder) directories.emplace_back(absl::StripAsciiWhitespace(line));
    if (!is_finder || !absl::StartsWith(line, "MAPPING")) continue;
    for (const absl::string_view word : absl::StrSplit(line, '\'')) {
      if (absl::StartsWith(word, "/")) directories.emplace_back(ParentPath(word));
    }
  }
  return directories;
}

// Returns the directories of the tree from which packages must be imported, because the usual
// environments would import them from the launcher's directory.
std::vector<std::string> EditableDirectories(const LauncherEnv& environment,
                                             const PathMapper& mapper) {
  std::vector<std::string> found;
  for (const std::string& prefix :
       {std::string(environment.Get("VIRTUAL_ENV")), std::string(environment.Get("CONDA_PREFIX")),
        environment.cwd + "/.venv", environment.cwd + "/venv",
        JoinPath(environment.Get("HOME"), ".local")}) {
    if (prefix.empty()) continue;
    for (const DirectoryEntry& python : ListDirectory(prefix + "/lib")) {
      if (!absl::StartsWith(python.name, "python")) continue;
      const std::string packages = absl::StrCat(prefix, "/lib/", python.name, "/site-packages");
      for (const DirectoryEntry& entry : ListDirectory(packages)) {
        for (const std::string& added : DirectoriesAddedBy(JoinPath(packages, entry.name))) {
          const std::optional<std::string> mapped = mapper.Directory(added);
          if (mapped && std::ranges::count(found, *mapped) == 0) found.push_back(*mapped);
        }
      }
    }
  }
  return found;
}

void MapPythonPath(const PathMapper& mapper, const std::vector<std::string>& editable,
                   const LauncherEnv& environment, Program& program) {
  constexpr char kName[] = "PYTHONPATH";
  const auto own = std::ranges::find(*program.mutable_env(), kName, &Variable::name);
  const bool has_own = own != program.mutable_env()->end();
  const std::string before(has_own ? own->value() : environment.Get(kName));
  std::vector<std::string> entries;
  if (!before.empty()) entries = absl::StrSplit(before, ':');
  for (std::string& entry : entries) entry = mapper.Directory(entry).value_or(entry);
  entries.insert(entries.end(), editable.begin(), editable.end());
  const std::string after = absl::StrJoin(entries, ":");
  if (after == before) return;
  Variable& variable = has_own ? *own : *program.add_env();
  variable.set_name(kName);
  variable.set_value(after);
}

// Maps a word such as /home/ann/project/train.py or --config=/home/ann/project/small.yaml. The
// tree stands only for `destination` and its neighbours, so a path such as ../../data, which leads
// further up from `cwd`, is made absolute.
void MapArgument(const PathMapper& mapper, const std::string& destination, const std::string& cwd,
                 std::string& word) {
  const bool is_path = absl::StartsWith(word, "/") || absl::StartsWith(word, "../");
  const size_t start = is_path ? 0 : word.find('=') + 1;
  const std::string path = word.substr(start);
  if (const auto mapped = mapper.File(path)) word = word.substr(0, start) + *mapped;
  const std::optional<std::string> part = PathWithin(destination, cwd);
  if (part && absl::StartsWith(path, "../") &&
      absl::StartsWith(NormalPath(JoinPath(*part, path)) + "/", "../../")) {
    word.insert(start, cwd + "/");
  }
}

}  // namespace

absl::StatusOr<std::string> SnapshotDestination(const Plan& plan, const LauncherEnv& environment) {
  const bool here = std::ranges::any_of(plan.common.programs(), [&](const Program& program) {
    return PathWithin(environment.cwd, program.cwd()).has_value();
  });
  std::string destination = NormalPath(here ? environment.cwd : plan.common.programs(0).cwd());
  if (environment.cwd.size() > 1 && !destination.empty()) return destination;
  return InvalidArgument("the working directory is / or has been removed; start the job in the ",
                         "project's directory");
}

void UseSnapshot(const TakenSnapshot& taken, const std::string& destination,
                 const std::string& job_id, const LauncherEnv& environment, Plan& plan) {
  *plan.code.mutable_snapshot() = taken.snapshot;
  plan.code.set_directory(destination);
  const std::string tree = JobTreePath(destination, job_id);
  const PathMapper mapper(taken, environment.cwd, tree);
  const std::vector<std::string> editable = EditableDirectories(environment, mapper);
  for (Program& program : *plan.common.mutable_programs()) {
    for (std::string& word : *program.mutable_argv()) {
      MapArgument(mapper, destination, program.cwd(), word);
    }
    if (const auto rest = PathWithin(destination, program.cwd())) {
      program.set_cwd(JoinPath(tree, *rest));
    }
    MapPythonPath(mapper, editable, environment, program);
  }
}

}  // namespace muster
