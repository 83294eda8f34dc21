#include "deploy/code/scripts/find_scripts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/getenv.h"
#include "deploy/code/paths.h"
#include "deploy/plan/command_words.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// Shell scripts are followed this deep, which also ends one that calls itself.
constexpr int kMostScriptDepth = 3;

bool IsAmong(absl::string_view word, std::initializer_list<absl::string_view> words) {
  return absl::c_linear_search(words, word);
}

// A placeholder, or what a shell would expand, is not yet a file's name.
bool IsLiteralPath(absl::string_view word) {
  return !word.empty() && word.find_first_of("{$`~*?<>(") == absl::string_view::npos;
}

// Whether a command may fetch or rewrite files, or make their names mean others.
bool MayChangeFiles(absl::string_view word) {
  return IsAmong(LastName(word),
                 {"cd",     "pushd", "git",   "svn",  "hg",    "rsync", "scp",  "rclone",
                  "cp",     "mv",    "ln",    "tar",  "unzip", "curl",  "wget", "aws",
                  "gsutil", "sed",   "patch", "make", "mount", "chroot"});
}

// Whether the text has a word that may change files, wherever it stands.
bool MentionsChange(absl::string_view shell_text) {
  return absl::c_any_of(absl::StrSplit(shell_text, absl::ByAnyChar(" \t\r\n;&|()`\"'")),
                        MayChangeFiles);
}

// Returns a shell script without its lines of comment, and with its own directory spelled out.
std::string PlainScript(absl::string_view text, const std::string& own_directory) {
  std::string plain;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "#")) {
      absl::StrAppend(&plain, line, "\n");
    }
  }
  for (const char* self : {"$0", "\"$0\"", "\"${BASH_SOURCE[0]}\""}) {
    absl::StrReplaceAll({{absl::StrCat("$(dirname ", self, ")"), own_directory}}, &plain);
  }
  return plain;
}

// Returns the module of a command such as `python -u -m NAME` or `torchrun -m NAME`.
std::optional<std::string> ModuleOf(const CommandWords& words) {
  if (const std::optional<LauncherCommand> command = LauncherCommand::Parse(words)) {
    const bool is_module = command->Find("m") || command->Find("module");
    return is_module && !command->program.empty() ? std::optional(command->program[0])
                                                  : std::nullopt;
  }
  if (!absl::StartsWith(LastName(words[0]), "python")) return std::nullopt;
  for (size_t i = 1; i < words.size() && words[i].size() > 1 && words[i][0] == '-'; ++i) {
    // Switches may come first in the same word, as in -um.
    const size_t letter = words[i].find_first_of("cmWX-", 1);
    if (letter == std::string::npos) continue;
    const bool is_last = letter + 1 == words[i].size();
    if (words[i][letter] == 'c' || (is_last && i + 1 == words.size())) break;
    if (words[i][letter] == 'm') return is_last ? words[i + 1] : words[i].substr(letter + 1);
    if (is_last) ++i;
  }
  return std::nullopt;
}

// Looks through one role's command.
class ScriptFinder {
 public:
  // `found` gets the hash of each script. A name in it begins with `prefix` unless it is absolute.
  ScriptFinder(const AgentPlan& plan, const Program& program, std::string prefix,
               std::map<std::string, uint64_t>& found)
      : program_(program), prefix_(std::move(prefix)), found_(found) {
    python_path_ = GetEnv("PYTHONPATH");
    for (const auto* variables : {&plan.inherited_env(), &program.env()}) {
      for (const Variable& variable : *variables) {
        if (variable.name() == "PYTHONPATH") python_path_ = variable.value();
      }
    }
  }

  void Find() {
    if (absl::c_any_of(program_.init(), MentionsChange)) return;
    if (program_.argv().empty()) {
      InShellText(program_.shell_command(), "", 0);
    } else {
      InCommand({program_.argv().begin(), program_.argv().end()}, "", 0);
    }
  }

 private:
  // `directory` is where the command runs, from the role's working directory.
  void InCommand(const CommandWords& all_words, const std::string& directory, int depth) {
    CommandWords words = WithoutWrappers(all_words);
    if (words.empty()) return;
    words = WrappedCommand(words);
    const auto moves = [](absl::string_view word) {
      return IsAmong(word.substr(0, word.find('=')), {"-C", "--chdir", "--directory", "--cwd"});
    };
    const size_t wrapper_words = all_words.size() - std::min(all_words.size(), words.size());
    if (std::any_of(all_words.begin(), all_words.begin() + wrapper_words, moves)) return;

    const std::optional<LauncherCommand> launcher = LauncherCommand::Parse(words);
    if (const std::optional<std::string> text = ShellTextOf(words)) {
      InShellText(*text, directory, depth);
    } else if (const std::optional<std::string> module = ModuleOf(words)) {
      AddModule(*module, directory);
    } else if (const std::optional<std::string> script = ScriptOf(words)) {
      AddScript(*script, directory, depth, /*by_shell=*/absl::EndsWith(words[0], "sh"));
    } else if (launcher) {
      InCommand(launcher->program, directory, depth);
    } else if (IsAmong(LastName(words[0]), {"Rscript", "julia", "node", "perl", "ruby", "lua"})) {
      if (words.size() > 1) AddScript(words[1], directory, depth, /*by_shell=*/false);
    } else if (IsOwnProgram(words[0])) {
      AddScript(words[0], directory, depth, /*by_shell=*/false);
    }
  }

  // An installed program, as in .venv/bin, differs between hosts for reasons of its own.
  static bool IsOwnProgram(const std::string& word) {
    return absl::EndsWith(word, ".py") || absl::EndsWith(word, ".sh") ||
           (absl::StrContains(word, '/') && !absl::EndsWith(ParentPath(word), "bin"));
  }

  void InShellText(const std::string& text, std::string directory, int depth) {
    if (depth >= kMostScriptDepth) return;
    // The text before this offset has been looked at, with its conditionals and redirections.
    size_t seen = 0;
    for (const CommandWords& words : UnconditionalCommands(text)) {
      const size_t start = std::min(text.find(words[0], seen), text.size());
      if (MentionsChange(absl::string_view(text).substr(seen, start - seen))) return;
      seen = std::min(start + words[0].size(), text.size());
      if (words.size() == 2 && words[0] == "cd" && IsLiteralPath(words[1])) {
        directory = std::filesystem::path(directory) / words[1];
      } else if (MayChangeFiles(words[0])) {
        return;
      } else {
        earlier_text_ = text.substr(0, start);
        InCommand(words, directory, depth + 1);
      }
    }
  }

  void AddModule(const std::string& module, const std::string& directory) {
    const std::string stem = absl::StrReplaceAll(module, {{".", "/"}});
    std::vector<std::string> places = absl::StrSplit(python_path_, ':', absl::SkipEmpty());
    places.insert(places.begin(), "");
    for (const std::string& place : places) {
      for (const char* end : {"/__main__.py", ".py"}) {
        if (AddScript(JoinPath(place, stem + end), directory, 0, /*by_shell=*/false)) return;
      }
    }
  }

  // Returns whether there is such a file.
  bool AddScript(const std::string& word, const std::string& directory, int depth, bool by_shell) {
    // An earlier command that names the script may be the one that writes it.
    const auto names_it = [&](const std::string& text) { return absl::StrContains(text, word); };
    if (!IsLiteralPath(word) || names_it(earlier_text_) ||
        absl::c_any_of(program_.init(), names_it)) {
      return false;
    }
    const std::filesystem::path name = (std::filesystem::path(directory) / word).lexically_normal();
    const std::optional<std::string> text = ReadScript(program_.cwd() / name);
    if (!text) return false;
    // Each host may compile a program for itself.
    if (absl::StartsWith(*text, "\177ELF")) return true;
    found_[prefix_ / name] = XXH3_64bits(text->data(), text->size());
    const absl::string_view first_line = absl::string_view(*text).substr(0, text->find('\n'));
    const bool says_shell =
        absl::StartsWith(first_line, "#!") && absl::StrContains(first_line, "sh");
    if (by_shell || says_shell || absl::EndsWith(word, ".sh")) {
      const std::string own_directory(absl::StrContains(word, '/') ? ParentPath(word) : ".");
      InShellText(PlainScript(*text, own_directory), directory, depth);
    }
    return true;
  }

  // A script that cannot be read fails its task, with a better message than this check could give.
  static std::optional<std::string> ReadScript(const std::string& path) {
    struct stat info {};
    if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > 16 * kMiB) {
      return std::nullopt;
    }
    absl::StatusOr<std::string> text = ReadFile(path);
    return text.ok() ? std::optional(*std::move(text)) : std::nullopt;
  }

  const Program& program_;
  const std::filesystem::path prefix_;
  std::map<std::string, uint64_t>& found_;
  std::string python_path_;
  // The shell text before the command that is being looked at.
  std::string earlier_text_;
};

bool MayRunHere(const AgentPlan& plan, const Program& program) {
  const int role = FindRole(plan.shape(), program.role());
  if (role < 0 || plan.shape().roles(role).hosts().empty()) return true;
  return absl::c_linear_search(plan.shape().roles(role).hosts(), plan.host_name());
}

}  // namespace

Scripts FindScripts(const AgentPlan& plan) {
  std::map<std::string, uint64_t> found;
  for (const Program& program : plan.programs()) {
    if (!MayRunHere(plan, program)) continue;
    const bool same_directory = program.cwd() == plan.programs(0).cwd();
    ScriptFinder(plan, program, same_directory ? "" : program.cwd(), found).Find();
  }
  Scripts scripts;
  for (const auto& [path, hash] : found) {
    Scripts::Script& script = *scripts.add_scripts();
    script.set_path(path);
    script.set_content_hash(hash);
  }
  return scripts;
}

}  // namespace muster
