#include "client/keeper/warm/python_command.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace muster {

std::vector<std::string> PlainProgramWords(const TaskSpec& spec) {
  std::vector<std::string> words(spec.argv().begin(), spec.argv().end());
  if (words.empty()) {
    const absl::string_view text = absl::StripAsciiWhitespace(spec.shell_command());
    if (text.find_first_of("\n\"#$&'()*;<>?[\\]`{|}~") != absl::string_view::npos) return {};
    words = absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  }
  const auto is_program = [](const std::string& word) {
    return word != "env" && word != "exec" && word.find('=') >= word.find('/');
  };
  words.erase(words.begin(), std::ranges::find_if(words, is_program));
  return words;
}

bool IsInterpreterOf(const std::vector<std::string>& words, absl::string_view command_line) {
  if (words.empty() || !absl::ConsumeSuffix(&command_line, absl::string_view("\0", 1))) {
    return false;
  }
  const std::vector<std::string> actual = absl::StrSplit(command_line, '\0');
  if (actual.size() < words.size()) return false;
  const auto program = actual.end() - std::ssize(words);
  return std::filesystem::path(*program).filename() == std::filesystem::path(words[0]).filename() &&
         std::equal(words.begin() + 1, words.end(), program + 1);
}

}  // namespace muster
