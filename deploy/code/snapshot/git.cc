#include "deploy/code/snapshot/git.h"

#include <sys/wait.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/run_program.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/code/paths.h"

namespace muster {
namespace {

// Paths go through files, so that git's warnings are not mixed into them. A git hook that starts a
// job has the three variables set, for a repository that need not be the one asked about.
constexpr char kGitScript[] =
    R"(unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; LC_ALL=C exec git "$@" <"$0/in" >"$0/out")";
constexpr int kShellNotFound = 127;

// git reads a rule on its command line from the top of the repository, of which the directory that
// the rule is meant for is the part `prefix`, such as "sub/".
std::vector<std::string> ListArguments(const std::vector<std::string>& rules,
                                       absl::string_view prefix) {
  std::vector<std::string> arguments = {"ls-files", "-z", "--cached", "--others",
                                        "--exclude-standard"};
  for (absl::string_view rule : rules) {
    const bool negated = absl::ConsumePrefix(&rule, "!");
    const bool anchored = absl::StrContains(absl::StripSuffix(rule, "/"), '/');
    arguments.push_back(absl::StrCat("--exclude=", negated ? "!" : "", anchored ? "/" : "",
                                     anchored ? prefix : "", absl::StripPrefix(rule, "/")));
  }
  arguments.push_back(absl::StrCat("--exclude=", kOwnDirectory));
  return arguments;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Git::Run(const std::string& directory,
                                                  const std::vector<std::string>& arguments,
                                                  const std::string& input) const {
  RETURN_IF_ERROR(ReplaceFile(scratch_ + "/in", input));
  std::vector<std::string> argv = {"/bin/sh", "-c",      kGitScript, scratch_,
                                   "-C",      directory, "-c",       "core.fsmonitor="};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(const ProgramResult result, RunProgram(argv, absl::Minutes(10)));
  const int status = WIFEXITED(result.wait_status) ? WEXITSTATUS(result.wait_status) : -1;
  if (status == kShellNotFound) {
    return absl::NotFoundError(
        "git is not on PATH; install it on this host, since --sync lists the files with it");
  }
  // With 1, check-ignore says that no path is ignored.
  if (status == 0 || status == 1) {
    ASSIGN_OR_RETURN(const std::string output, ReadFile(scratch_ + "/out"));
    return absl::StrSplit(output, '\0', absl::SkipEmpty());
  }
  const std::string why = absl::StrCat("git fails in ", Printable(directory), ": ",
                                       Printable(absl::StripAsciiWhitespace(result.output)));
  for (const char* phrase : {"not a git repository", "dubious ownership", "unsafe repository"}) {
    if (absl::StrContains(result.output, phrase)) return absl::FailedPreconditionError(why);
  }
  return absl::UnknownError(why);
}

absl::StatusOr<std::string> Git::EmptyRepository() {
  if (!has_empty_repository_) {
    RETURN_IF_ERROR(Run(scratch_, {"init", "--quiet", "--template=", "empty"}).status());
    has_empty_repository_ = true;
  }
  return scratch_ + "/empty";
}

absl::StatusOr<std::vector<std::string>> Git::ListTracked(
    const std::string& directory, const std::vector<std::string>& rules) const {
  std::string prefix;
  if (!rules.empty()) {
    ASSIGN_OR_RETURN(const auto output, Run(directory, {"rev-parse", "--show-prefix"}));
    if (!output.empty()) prefix = std::string(absl::StripSuffix(output[0], "\n"));
  }
  return Run(directory, ListArguments(rules, prefix));
}

absl::StatusOr<std::vector<std::string>> Git::ListFiles(
    const std::string& directory, const std::vector<std::string>& more_rules) {
  absl::StatusOr<std::vector<std::string>> paths = ListTracked(directory, more_rules);
  // A repository that ignores the whole directory, as one of a home's dotfiles does, is not its
  // own.
  const bool outside = paths.ok() ? paths->empty() : absl::IsFailedPrecondition(paths.status());
  if (!outside) return paths;
  ASSIGN_OR_RETURN(const std::string empty, EmptyRepository());
  std::vector<std::string> arguments = ListArguments(more_rules, "");
  arguments.insert(arguments.begin(), {"--git-dir=" + empty + "/.git", "--work-tree=."});
  return Run(directory, arguments);
}

absl::StatusOr<std::vector<std::string>> Git::Ignored(const std::string& rule_file,
                                                      const std::vector<std::string>& paths) {
  ASSIGN_OR_RETURN(const std::string empty, EmptyRepository());
  // The dot keeps git from reading a name that begins with a colon as a command.
  std::string input;
  for (const std::string& path : paths) absl::StrAppend(&input, "./", path, std::string(1, '\0'));
  ASSIGN_OR_RETURN(
      std::vector<std::string> ignored,
      Run(empty, {"-c", "core.excludesFile=" + rule_file, "check-ignore", "-z", "--stdin"}, input));
  for (std::string& path : ignored) path.erase(0, 2);
  return ignored;
}

}  // namespace muster
