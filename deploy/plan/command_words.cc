#include "deploy/plan/command_words.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

bool IsOneOf(absl::string_view word, std::initializer_list<absl::string_view> words) {
  return absl::c_linear_search(words, word);
}

absl::string_view ProgramName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

bool IsPythonProgram(absl::string_view word) {
  const absl::string_view name = ProgramName(word);
  return absl::StartsWith(name, "python") && name.find_first_not_of("0123456789.t", 6) == name.npos;
}

bool IsShellProgram(absl::string_view word) {
  return IsOneOf(ProgramName(word), {"sh", "bash", "dash", "zsh", "ksh"});
}

bool IsAssignment(absl::string_view word) {
  const auto end =
      absl::c_find_if(word, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; });
  return end != word.begin() && end != word.end() && *end == '=';
}

// Splits shell text into simple commands, and leaves out their redirections.
std::vector<CommandWords> SplitShellText(absl::string_view text) {
  std::vector<CommandWords> commands(1);
  std::optional<std::string> word;
  const auto add = [&](absl::string_view part) {
    if (!word) word.emplace();
    word->append(part.data(), part.size());
  };
  bool awaits_file = false;
  const auto end_word = [&] {
    if (!word) return;
    if (!awaits_file) commands.back().push_back(std::move(*word));
    awaits_file = false;
    word.reset();
  };
  char quote = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && quote != '\'' && i + 1 < text.size()) {
      if (text[++i] != '\n') add(text.substr(i, 1));
    } else if (quote == '\0' ? c == '\'' || c == '"' : c == quote) {
      quote = quote == '\0' ? c : '\0';
      add("");
    } else if (quote == '\0' && c == '#' && !word) {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (quote == '\0' && (c == '<' || c == '>') && text.substr(i + 1, 1) != "(") {
      // Digits just before it are a descriptor, as in 2>&1.
      if (word && absl::c_all_of(*word, absl::ascii_isdigit)) word.reset();
      end_word();
      i = std::min(text.find_first_not_of(">&|", i + 1), text.size()) - 1;
      awaits_file = true;
    } else if (quote == '\0' && absl::StrContains(" \t\r;&|\n", c)) {
      end_word();
      if (absl::StrContains(";&|\n", c)) commands.emplace_back();
    } else {
      add(text.substr(i, 1));
    }
  }
  end_word();
  return commands;
}

// Returns the launcher's kind, and how many words name it.
std::optional<std::pair<LauncherCommand::Kind, size_t>> FindLauncher(const CommandWords& words) {
  if (words.empty()) return std::nullopt;
  const absl::string_view name = ProgramName(words[0]);
  if (name == "torchrun") return {{LauncherCommand::kTorchrun, 1}};
  if (name == "deepspeed") return {{LauncherCommand::kDeepSpeed, 1}};
  if (name == "accelerate-launch") return {{LauncherCommand::kAccelerate, 1}};
  if (name == "accelerate" && words.size() > 1 && words[1] == "launch") {
    return {{LauncherCommand::kAccelerate, 2}};
  }
  if (IsOneOf(name.substr(0, name.find('.')), {"mpirun", "mpiexec", "orterun"}) &&
      !absl::EndsWith(name, ".sh") && !absl::EndsWith(name, ".py")) {
    return {{LauncherCommand::kMpirun, 1}};
  }
  for (size_t i = 1; IsPythonProgram(name) && i + 1 < words.size() && words[i][0] == '-'; ++i) {
    if (words[i] != "-m") continue;
    if (IsOneOf(words[i + 1], {"torch.distributed.run", "torch.distributed.launch"})) {
      return {{LauncherCommand::kTorchrun, i + 2}};
    }
    if (words[i + 1] == "accelerate.commands.launch") {
      return {{LauncherCommand::kAccelerate, i + 2}};
    }
  }
  return std::nullopt;
}

// Returns how many values follow an option. The Python launchers have few switches, and mpirun
// many.
size_t CountOfValues(LauncherCommand::Kind kind, absl::string_view name) {
  if (kind != LauncherCommand::kMpirun) {
    return IsOneOf(name, {"standalone", "m", "module", "no-python", "run-path", "use-env",
                          "virtual-local-rank", "multi-gpu", "cpu", "no-ssh"})
               ? 0
               : 1;
  }
  if (IsOneOf(name, {"mca", "gmca", "omca", "prtemca", "pmixmca", "genv", "env"})) return 2;
  return IsOneOf(name, {"n",           "np",     "c",       "N",        "npernode", "ppn",
                        "H",           "host",   "hosts",   "f",        "x",        "hostfile",
                        "machinefile", "map-by", "bind-to", "rank-by",  "wdir",     "wd",
                        "launcher",    "iface",  "prefix",  "genvlist", "envlist",  "timeout"})
             ? 1
             : 0;
}

// Whether the script may end well at this command, as at `exit 0` or `exec PROGRAM`.
bool MayEndScript(const CommandWords& words) {
  const auto word = absl::c_find_if(words, [](auto& w) { return w == "exit" || w == "exec"; });
  if (word == words.end()) return false;
  const bool is_last = word + 1 == words.end();
  return *word == "exec" ? !is_last : is_last || IsOneOf(word[1], {"0", "$?"});
}

// Returns how many words at `word` name a wrapper, which may be none.
int WrapperLength(CommandWords::const_iterator word, CommandWords::const_iterator end) {
  if (end - word < 2) return 0;
  const absl::string_view name = ProgramName(*word);
  if (name == "nsys") return 2;
  if (IsOneOf(name,
              {"uv", "conda", "mamba", "micromamba", "pixi", "poetry", "pdm", "hatch", "pipenv"})) {
    return word[1] == "run" ? 2 : 0;
  }
  return IsOneOf(name, {"env", "exec", "time", "nice", "nohup", "numactl", "taskset", "stdbuf",
                        "timeout", "setsid", "ionice"})
             ? 1
             : 0;
}

bool IsWrapperOptionWithValue(absl::string_view word) {
  return IsOneOf(
      word,
      {"-n",          "--name",     "-p", "--prefix",      "--python", "--with",   "--extra",
       "--group",     "--package",  "-e", "--environment", "-o",       "--output", "--project",
       "--directory", "--env-file", "-u", "--unset",       "-C",       "--chdir",  "-s",
       "--signal"});
}

}  // namespace

std::vector<CommandWords> UnconditionalCommands(absl::string_view shell_text) {
  if (absl::StrContains(shell_text, "<<")) return {};
  std::vector<CommandWords> found;
  int depth = 0;
  // A command such as `[ -e x ] && ...` makes the next one conditional.
  bool after_test = false;
  for (CommandWords& words : SplitShellText(shell_text)) {
    if (words.empty()) continue;
    const size_t first = words.size() > 1 && IsOneOf(words[0], {"then", "else", "do"}) ? 1 : 0;
    if (IsOneOf(words[first], {"if", "case", "for", "while", "until"})) ++depth;
    if (absl::c_linear_search(words, "{") || absl::EndsWith(words[0], "(){")) ++depth;
    if (IsOneOf(words[0], {"fi", "esac", "done", "}"})) --depth;
    const bool is_test = IsOneOf(words[0], {"[", "[[", "test"});
    if (depth == 0 && !after_test) {
      found.push_back(std::move(words));
    } else if (MayEndScript(words)) {
      break;
    }
    after_test = is_test;
  }
  return found;
}

CommandWords WithoutWrappers(CommandWords words) {
  words.erase(words.begin(), absl::c_find_if_not(words, IsAssignment));
  if (WrapperLength(words.begin(), words.end()) == 0) return words;
  // The wrapper's own options are not known, so this looks for a program that is.
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const int length = WrapperLength(word, words.end()); length > 0) {
      word += length - 1;
      continue;
    }
    // The word may be an option's value, as in `conda run -n deepspeed`.
    const std::string& before = *(word - 1);
    if (IsWrapperOptionWithValue(before)) continue;
    CommandWords rest(word, words.end());
    if (IsPythonProgram(*word) || IsShellProgram(*word) || FindLauncher(rest)) return rest;
    if (absl::EndsWith(*word, ".py") || absl::EndsWith(*word, ".sh")) break;
    // Any other word is a program, and a launcher's name after it is only an argument.
    const bool may_be_wrappers = absl::StartsWith(before, "-") || IsAssignment(*word) ||
                                 word->find_first_of("-$0123456789") == 0;
    if (!may_be_wrappers) break;
  }
  return words;
}

CommandWords WrappedCommand(const CommandWords& command) {
  const CommandWords words = WithoutWrappers(command);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const int length = WrapperLength(word, words.end()); length > 0) {
      word += length - 1;
    } else if (word == words.begin() ||
               !(IsWrapperOptionWithValue(*(word - 1)) || IsAssignment(*word) ||
                 word->find_first_of("-0123456789") == 0)) {
      return {word, words.end()};
    }
  }
  // An assignment's value may be a secret.
  return {command.front().substr(0, command.front().find('='))};
}

std::optional<std::string> ShellTextOf(const CommandWords& words) {
  if (words.empty() || !IsShellProgram(words[0])) return std::nullopt;
  for (size_t i = 1; i + 1 < words.size() && words[i][0] == '-'; ++i) {
    if (words[i][1] != '-' && absl::StrContains(words[i], 'c')) return words[i + 1];
  }
  return std::nullopt;
}

std::optional<std::string> ScriptOf(const CommandWords& words) {
  if (const std::optional<LauncherCommand> command = LauncherCommand::Parse(words)) {
    const CommandWords& program = command->program;
    if (command->kind == LauncherCommand::kMpirun) return ScriptOf(program);
    const bool is_file = !program.empty() && absl::EndsWith(program[0], ".py") &&
                         !command->Find("m") && !command->Find("module") &&
                         !command->Find("no-python");
    return is_file ? std::optional(program[0]) : std::nullopt;
  }
  if (words.empty() || (!IsPythonProgram(words[0]) && !IsShellProgram(words[0]))) {
    return std::nullopt;
  }
  const bool python = IsPythonProgram(words[0]);
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word[0] != '-' && word[0] != '+') return word;
    if (python && IsOneOf(word.substr(0, 2), {"-W", "-X"})) {
      if (word.size() == 2) ++i;
    } else if (word.size() == 1 || word[1] == '-' ||
               word.find_first_of(python ? "cm" : "cs") != word.npos) {
      // The program is text, a module or stdin, or else the option is not known.
      return std::nullopt;
    } else if (!python && (word.back() == 'o' || word.back() == 'O')) {
      ++i;
    }
  }
  return std::nullopt;
}

std::optional<LauncherCommand> LauncherCommand::Parse(const CommandWords& words) {
  const auto found = FindLauncher(words);
  if (!found) return std::nullopt;
  auto word = words.begin() + static_cast<std::ptrdiff_t>(found->second);
  LauncherCommand command = {.kind = found->first, .launcher = {words.begin(), word}};
  for (; word != words.end() && absl::StartsWith(*word, "-"); ++word) {
    Option& option = command.options.emplace_back(Option{.words = {*word}});
    const size_t equals = word->find('=');
    const std::string name = word->substr(0, equals);
    option.name = absl::StrReplaceAll(name, {{"_", "-"}});
    option.name.erase(0, option.name.find_first_not_of('-'));
    if (equals != std::string::npos) {
      option.value = word->substr(equals + 1);
      continue;
    }
    for (size_t left = CountOfValues(command.kind, option.name); left > 0; --left) {
      // What follows a switch that is not known here is another option, or the script.
      const auto next = word + 1;
      if (next == words.end() || absl::StartsWith(*next, "-") || absl::EndsWith(*next, ".py")) {
        break;
      }
      option.value = option.words.emplace_back(*++word);
    }
  }
  command.program.assign(word, words.end());
  return command;
}

std::optional<std::string> LauncherCommand::Find(absl::string_view name) const {
  const auto last = std::find_if(options.rbegin(), options.rend(),
                                 [&](const Option& option) { return option.name == name; });
  return last == options.rend() ? std::nullopt : std::optional(last->value);
}

}  // namespace muster
